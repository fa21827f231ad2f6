"""What each PTX instruction does to a warp, as C++, following NVIDIA's "PTX ISA" manual.

Operands are flattened: a vector is its elements, and an address is a base and an offset.
"""

import ctypes
import functools
import re

from .native import library

_TESTS = {
    **{"eq": "a == b", "ne": "a < b || a > b", "equ": "!(a < b || a > b)", "neu": "a != b"},
    **{"lt": "a < b", "le": "a <= b", "gt": "a > b", "ge": "a >= b"},
    **{"lo": "a < b", "ls": "a <= b", "hi": "a > b", "hs": "a >= b"},
    **{"ltu": "!(a >= b)", "leu": "!(a > b)", "gtu": "!(a <= b)", "geu": "!(a < b)"},
    **{"num": "a == a && b == b", "nan": "a != a || b != b"},
}
_LOGIC = {"and": "&", "or": "|", "xor": "^"}
_SPACES = {"global": 0, "const": 0, "shared": 1, "local": 2, "param": 3}
_ROUNDINGS = {"rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}
_TO_WHOLE = {"rzi": "trunc", "rni": "rint", "rmi": "floor", "rpi": "ceil"}
_ATOMICS = {
    **{name: f"old {sign} a" for name, sign in _LOGIC.items()},
    "add": "flushed((T)(flushed(old) + flushed(a)))",
    "min": "a < old ? a : old",
    "max": "a > old ? a : old",
    "inc": "old >= a ? 0 : old + 1",
    "exch": "a",
    "cas": "old == a ? get<T>(R(4)[l]) : old",
}
_SHUFFLES = {
    "up": ("l - b", "from >= last"),
    "down": ("l + b", "from <= last"),
    "bfly": ("l ^ b", "from <= last"),
    "idx": ("(l & segment) | (b & ~segment)", "from <= last"),
}
# As on tensor cores, each term of a sum is cut to the last bit that a float32 keeps of the
# largest term, and the sum is cut toward zero.
_MMA = """
if (w.mask != ~0u) FAIL(MISSED_MEETING)
static f32 halves[1 << 16];
if (!halves[0x3c00]) for (int bits = 0; bits < 1 << 16; bits++) halves[bits] = get<f16>(bits);
f64 A[16][16], B[16][8], D[16][8];
ALL for (int e = 0, g = l / 4, t = l % 4 * 2; e < 2; e++) {
  for (int k = 0; k < 4; k++)
    A[g + k % 2 * 8][t + e + k / 2 * 8] = halves[u16(R(4 + k)[l] >> 16 * e)];
  for (int k = 0; k < 2; k++) B[t + e + k * 8][g] = halves[u16(R(8 + k)[l] >> 16 * e)];
  for (int k = 0; k < 2; k++) D[g + k * 8][t + e] = get<f32>(R(10 + 2 * k + e)[l]);
}
typedef f64 Row __attribute__((vector_size(64), aligned(8)));
typedef s64 Whole __attribute__((vector_size(64)));
for (int i = 0; i < 16; i++) {
  Row terms[17];
  for (int k = 0; k < 16; k++) terms[k] = A[i][k] * *(Row*)B[k];
  terms[16] = *(Row*)D[i];
  Whole largest = {}, steps = {};
  Row exact = {};
  for (Row term : terms) {
    Whole exponent = (Whole)term & 0x7ff0000000000000;
    largest = exponent > largest ? exponent : largest, exact += term;
  }
  Row step = (Row)largest * 0x1p-23, steps_in_one = 1 / step;
  for (Row term : terms) steps += __builtin_convertvector(term * steps_in_one, Whole);
  Row cut = __builtin_convertvector(steps, Row) * step;
  *(Row*)D[i] = largest == 0 || largest == 0x7ff0000000000000 ? exact : cut;
}
for (int k = 0; k < 4; k++) ALL {
  u64 sum = put(D[l / 4 + k / 2 * 8][l % 4 * 2 + k % 2]);
  R(k)[l] = put(canonical((f32)get<f64>(sum & -1ull << 29)));
}
"""


class _Opcode:
    """An opcode with `count` operands. Each family's method returns C++, or None for others."""

    def __init__(self, opcode, count):
        self.op, *self.mods = re.sub(r"::\w+", "", opcode).split(".")
        found = [mod for mod in self.mods if re.fullmatch(r"[busf](8|16|32|64)|pred", mod)]
        self.types = [mod.replace("b", "u").replace("pred", "u8") for mod in found] or ["u32"]
        self.T, self.count = self.types[-1], count
        self.bits = int(self.T[1:])

    def choice(self, table, default=None):
        return next((table[mod] for mod in self.mods if mod in table), default)

    def each(self, *results, kinds=None, before=""):
        """Set the first operands to expressions of the others, which are called a, b, c and d."""
        kinds, first = kinds or [self.T], len(results)
        flush, inputs = "flushed" if "ftz" in self.mods else "", range(first, self.count)
        reads = "".join(
            f"{kind} {name} = {flush}(get<{kind}>(R({k})[l])); "
            for k, kind, name in zip(inputs, kinds + kinds[-1:] * 4, "abcd", strict=False)
        )
        sets = "".join(f"r[{k}][l] = put({flush}({value}));" for k, value in enumerate(results))
        writes = "".join(f"WRITE({k}, r[{k}])" for k in range(first))
        code = f"u64 r[{first}][32]; ALL {{ {reads}{before} {sets} }} {writes}"
        if mode := self.choice(_ROUNDINGS):
            fence = 'asm volatile("" ::: "memory");'
            return f"fesetround({mode}); {fence} {code} {fence} fesetround(FE_TONEAREST);"
        return code

    def memory(self):
        op, space = self.op, self.choice(_SPACES, "GENERIC")
        if op == "cvta":
            return self.each(f"a {'-' if 'to' in self.mods else '+'} ({space}ull << 56)")
        if op not in ("ld", "st", "atom", "red"):
            return None
        width = self.count - 2 if op in ("ld", "st") else 1
        base = width if op in ("ld", "atom") else 0
        if op == "ld":
            work = "".join(f"R({k})[l] = put(p[{k}]);" for k in range(width))
        elif op == "st":
            work = "".join(f"p[{k}] = get<T>(R({k + 2})[l]);" for k in range(width))
        else:
            work = f"T old = *p, a = get<T>(R({base + 2})[l]); *p = {self.choice(_ATOMICS)};"
            work += "R(0)[l] = put(old);" * (op == "atom")
        return f"""u64 *base = R({base}), offset = R({base + 1})[0]; ACTIVE {{
          T* p = (T*)reach<{space}, {width} * sizeof(T)>(w, l, base[l] + offset);
          if (!p) return;
          {work} }}"""

    def meetings(self):
        op, last = self.op, self.count - 1
        if op == "vote":
            kinds = {"ballot": "yes", "any": "yes != 0", "all": "yes == (members & w.mask)"}
            return f"""MEMBERS({last}) u64 votes = 0, r[32]; ALL votes |= (R(1)[l] & 1) << l;
              ALL {{ u32 members = R(2)[l], yes = votes & members & w.mask;
                     r[l] = {self.choice(kinds)}; }} WRITE(0, r)"""
        if op == "shfl":
            source, inside = self.choice(_SHUFFLES)
            return f"""MEMBERS({last}) u64 r[32], ok[32]; ALL {{
              int b = R({last - 2})[l] & 31, c = R({last - 1})[l], segment = c >> 8 & 31;
              int last = (l & segment) | (c & 31 & ~segment), from = {source};
              ok[l] = {inside}; if (!ok[l]) from = l;
              r[l] = w.mask >> from & 1 ? R({last - 3})[from] : 0xcbcbcbcb; }}
              WRITE(0, r) {"WRITE(1, ok)" * (self.count == 6)}"""
        if op == "mma" and "m16n8k16" in self.mods and self.types == ["f32", "f16", "f16", "f32"]:
            return _MMA
        if op == "bar" and "warp" in self.mods:
            return "MEMBERS(0)"
        if op == "activemask":
            return self.each("w.mask")
        return {"membar": ";", "fence": ";", "prefetch": ";", "trap": "FAIL(TRAP)"}.get(op)

    def moves(self):
        op, parts = self.op, self.count - 1
        if op == "mov":
            return self.each("a", kinds=["u64"])
        if op == "selp":
            return self.each("c & 1 ? a : b", kinds=["u64"])
        if op == "pack":
            size = self.bits // parts
            shifted = [f"(u64){name} << {k * size}" for k, name in enumerate("abcd"[:parts])]
            return self.each(" | ".join(shifted), kinds=[f"u{size}"])
        if op == "unpack":
            size = self.bits // parts
            return self.each(*(f"u{size}(a >> {k * size})" for k in range(parts)))
        if op in ("setp", "set"):
            test = f"({self.choice(_TESTS)})"
            if logic := self.choice(_LOGIC):
                test = f"({test} {logic} (c & 1))"
            if op == "set":
                kind = self.types[0]
                test = f"({kind})({test} ? {1 if kind[0] == 'f' else -1} : 0)"
            return self.each(test, kinds=[self.T, self.T, "u8"])
        return self.conversion() if op == "cvt" and len(self.types) == 2 else None

    def conversion(self):
        to, whole = self.types[0], self.choice(_TO_WHOLE)
        value = f"__builtin_{whole}((f64)a)" if whole else "a"
        if to[0] == "f":
            if "sat" in self.mods:
                value = f"({value} > 0 ? {value} < 1 ? {value} : 1 : 0)"
            return self.each(f"canonical(({to}){value})")
        if self.T[0] == "f":
            return self.each(f"saturated<{to}>({value}, {int('64' not in self.T + to)})")
        return None if "sat" in self.mods else self.each(f"({to})a")

    def floats(self):
        if self.T[0] != "f":
            return None
        sign, f = f"(1ull << {self.bits - 1})", "f" * (self.bits == 32)
        bitwise = {
            "neg": f"put(a) ^ {sign}",
            "abs": f"put(a) & ~{sign}",
            "copysign": f"(put(a) & {sign}) | (put(b) & ~{sign})",
        }
        if self.op in bitwise:
            return self.each(f"get<T>({bitwise[self.op]})")
        value = {
            **{"add": "a + b", "sub": "a - b", "mul": "a * b", "div": "a / b", "rcp": "1 / a"},
            **{name: f"__builtin_{name}{f}(a)" for name in ("sqrt", "sin", "cos", "tanh")},
            **{"ex2": "__builtin_exp2(a)", "lg2": "__builtin_log2(a)"},
            "rsqrt": "1 / __builtin_sqrt(a)",
            "fma": f"__builtin_fma{f}(a, b, c)",
            "min": f"b < a || a != a || (a == b && put(b) & {sign}) ? b : a",
            "max": f"b > a || a != a || (a == b && put(a) & {sign}) ? b : a",
        }.get(self.op)
        if value is None or {"sat", "NaN", "relu", "abs"} & set(self.mods):
            return None
        return self.each(f"canonical((T)({value}))")

    def products_and_carries(self):
        op, bits, mods = self.op, self.bits, self.mods
        wide, U = f"{self.T[0]}{2 * bits}", f"u{bits}"
        if "wide" in mods:
            value = f"({wide})(({wide})a * b{' + c' * (op == 'mad')})"
            return self.each(value, kinds=[self.T, self.T, wide])
        product = f"({U})(({wide})a * b >> {bits})" if "hi" in mods else f"({U})(({U})a * ({U})b)"
        if "cc" in mods or op in ("addc", "subc", "madc"):  # The carry is the first operand.
            carry = "(R(0)[l] & 1)" if op.endswith("c") else "0"
            total = {
                "add": f"({U})a + (u128)({U})b + {carry}",
                "sub": f"({U})a - (u128)({U})b - {carry}",
                "mad": f"{product} + (u128)({U})c + {carry}",
            }[op[:3]]
            out = f"total >> {bits} & 1" if "cc" in mods else "R(0)[l]"
            return self.each(out, "(T)total", before=f"u128 total = {total};")
        return (
            self.each(f"(T)({product}{' + c' * (op == 'mad')})") if op in ("mul", "mad") else None
        )

    def integers(self):
        op, bits, mods, T = self.op, self.bits, self.mods, self.T
        if T[0] == "f" or "sat" in mods:
            return None
        if code := self.products_and_carries():
            return code
        pair, ones = "((u64)b << 32 | a)", "(((u128)1 << ({0} < 64 ? {0} : 64)) - 1)"
        shift = "(c < 32 ? c : 32)" if "clamp" in mods else "(c & 31)"
        zeros, positive = f"__builtin_clzll({{}}) - {64 - bits}", "(u64)(a < 0 ? ~a : a)"
        highest = (
            zeros.format(positive) if "shiftamt" in mods else f"63 - __builtin_clzll({positive})"
        )
        with_counts = {
            "shl": f"b >= {bits} ? 0 : (u64)a << b",
            "shr": f"b >= {bits} ? -(T)(a < 0) : a >> b",
            "bfe": f"!c ? 0 : (T)((u64)(a >> b) << ({bits} - c)) >> ({bits} - c)",
            "popc": "__builtin_popcountll(a)",
            "clz": f"a ? {zeros.format('a')} : {bits}",
            "bfind": f"{positive} ? {highest} : -1",
        }
        if op in with_counts:
            clip = f"b &= 255, c &= 255; if (b + c > {bits}) c = b < {bits} ? {bits} - b : 0;"
            return self.each(
                f"(T)({with_counts[op]})", kinds=[T, "u32"], before=clip * (op == "bfe")
            )
        if op == "bfi":
            before = f"T field = c < {bits} ? {ones.format('d')} << c : 0;"
            return self.each(
                "(T)((b & ~field) | (a << c & field))", kinds=[T, T, "u32"], before=before
            )
        if op == "brev":
            before = (
                f"T v = 0; for (int k = 0; k < {bits}; k++) v |= (a >> k & 1) << ({bits - 1} - k);"
            )
            return self.each("v", before=before)
        if op == "prmt" and len(mods) == 1:
            before = f"""u32 v = 0; for (int k = 0; k < 4; k++) {{
              u32 pick = c >> 4 * k, byte = {pair} >> (pick & 7) * 8 & 255;
              v |= (pick & 8 ? (byte >> 7) * 255 : byte) << 8 * k; }}"""
            return self.each("v", before=before)
        if op == "lop3":
            before = """u32 v = 0; for (int k = 0; k < 8; k++) if (d >> k & 1)
              v |= (k & 4 ? a : ~a) & (k & 2 ? b : ~b) & (k & 1 ? c : ~c);"""
            return self.each("v", before=before)
        overflows = "(T(-1) < 0 && b == T(-1))"
        value = {
            **{name: f"a {sign} b" for name, sign in _LOGIC.items()},
            **{"add": "a + b", "sub": "a - b", "neg": "-a", "not": "~a", "abs": "a < 0 ? -a : a"},
            **{"min": "b < a ? b : a", "max": "b > a ? b : a"},
            "div": f"!b ? -1 : {overflows} ? -a : a / b",
            "rem": f"!b ? -1 : {overflows} ? 0 : a % b",
            "shf": f"{pair} << {shift} >> 32" if "l" in mods else f"{pair} >> {shift}",
        }.get(op)
        return value and self.each(f"(T)({value}){' & 1' * ('pred' in mods)}")


@functools.cache
def handler(opcode, count):
    """Return the address of the function that runs an instruction."""
    it = _Opcode(opcode, count)
    known = not re.search(r"x2|bf16|b128", opcode)
    body = known and (it.memory() or it.meetings() or it.moves() or it.floats() or it.integers())
    if not body:
        raise NotImplementedError(f"the simulated device lacks the instruction {opcode}")
    source = f"""#include <fenv.h>\n#include "machine.hpp"\ntypedef {it.T} T;
      extern "C" void run(Warp& w, const int* operands) {{ {body} }}"""
    return ctypes.cast(library(source).run, ctypes.c_void_p).value
