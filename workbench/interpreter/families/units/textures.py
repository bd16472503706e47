"""Reads of texture objects, and reads and writes of surface objects."""

from __future__ import annotations

from workbench.formats.ptx import syntax
from workbench.interpreter.families.units.catalog import Catalog, vector_elements
from workbench.interpreter.steps import Selector, Step, Unsupported, Value, elements

_TEXEL = ".v4.{f32,s32,u32}"
TEXTURES = Catalog(
    "tex.{1d,2d,3d,a1d,a2d}" + _TEXEL + ".{f32,s32}",
    "tex.{cube,acube}" + _TEXEL + ".f32",
    "tex.{level,grad}.{1d,2d,3d,a1d,a2d}" + _TEXEL + ".f32",
    "tex.level.{cube,acube}" + _TEXEL + ".f32",
    "tld4.{r,g,b,a}.2d" + _TEXEL + ".f32",
    "txq.{width,height,depth}.b32",
)
_SURFACE = ".b.{1d,2d,3d,a1d,a2d}"
_MODE = ".{trap,clamp,zero}"
SURFACES = Catalog(
    "{suld,sust}" + _SURFACE + "{,.v2,.v4}.{b8,b16,b32}" + _MODE,
    "{suld,sust}" + _SURFACE + "{,.v2}.b64" + _MODE,
    "suq.{width,height,depth}.b32",
)

# The low flags are the geometry, as Geometry in native/textures/image.h reads it. The rest are the handler's own.
_LAYERED, _CUBE = 4, 8
_GEOMETRIES = {"1d": 1, "2d": 2, "3d": 3, "a1d": 1 | _LAYERED, "a2d": 2 | _LAYERED, "cube": 3 | _CUBE}
_GEOMETRIES["acube"] = 3 | _CUBE | _LAYERED
_ZERO = syntax.Integer(0)


def _geometry(instruction: syntax.Instruction) -> int:
    return next(_GEOMETRIES[word] for word in instruction.modifiers if word in _GEOMETRIES)


def _handle(operand: syntax.Operand | None) -> Value:
    if not isinstance(operand, syntax.Register):
        raise Unsupported("it needs a texture or surface object, and not a reference")
    return Value(operand, "u64")


def _place(operand: syntax.Operand, geometry: int, type_: str) -> list[Value]:
    """The handle, the layer, and x, y and z. Those that the geometry lacks are 0."""
    if not isinstance(operand, syntax.Coordinates) or len(operand.items) != 2:
        raise Unsupported("separate samplers need a GPU")
    given = elements(operand.items[1])
    layer, *axes = given if geometry & _LAYERED else (_ZERO, *given)
    coordinates = [Value(axis, type_) for axis in axes[: geometry & 3]] + 2 * [Value(_ZERO, "s32")]
    return [_handle(operand.items[0]), Value(layer, "s32"), *coordinates[:3]]


def _select_texture(instruction: syntax.Instruction) -> list[Step]:
    TEXTURES.require(instruction)
    modifiers, (result, place, *rest) = instruction.modifiers, instruction.operands
    # With no mipmaps, a level or a gradient changes nothing.
    if len(rest) != ("level" in modifiers) + 2 * ("grad" in modifiers) or len(elements(result)) != 4:
        raise Unsupported("offsets, depth comparisons and sparse textures need a GPU")
    geometry, type_ = _geometry(instruction), next(word for word in reversed(modifiers) if word.endswith("32"))
    handler, component = "sample" if type_ == "f32" else "fetch", 0
    if instruction.opcode == "tld4":
        handler, component = "gather", next("rgba".index(word) for word in modifiers if len(word) == 1)
    outputs = [Value(each, "b32") for each in elements(result)]
    return [Step("textures", handler, outputs, _place(place, geometry, type_), geometry | component << 8, pure=False)]


def _select_surface(instruction: syntax.Instruction) -> list[Step]:
    SURFACES.require(instruction)
    modifiers, geometry, is_load = instruction.modifiers, _geometry(instruction), instruction.opcode == "suld"
    data, place = instruction.operands if is_load else instruction.operands[::-1]
    bits = next(word[1:] for word in modifiers if word in ("b8", "b16", "b32", "b64"))
    flags = geometry | ("clamp" in modifiers) << 8 | ("zero" in modifiers) << 9
    values, inputs = (
        [Value(each, f"u{bits}") for each in vector_elements(instruction, data)],
        _place(place, geometry, "s32"),
    )
    if is_load:
        return [Step("textures", f"load.{bits}", values, inputs, flags, pure=False)]
    return [Step("textures", f"store.{bits}", [], inputs + values, flags, pure=False)]


def _select_query(instruction: syntax.Instruction) -> list[Step]:
    (TEXTURES if instruction.opcode == "txq" else SURFACES).require(instruction)
    result, place = instruction.operands
    axis = next(axis for axis, word in enumerate(("width", "height", "depth")) if word in instruction.modifiers)
    handle = _handle(place.base if isinstance(place, syntax.Address) else None)
    return [Step("textures", instruction.opcode, [Value(result, "u32")], [handle], axis, pure=False)]


SELECTORS: dict[str, Selector] = {
    "tex": _select_texture,
    "tld4": _select_texture,
    "suld": _select_surface,
    "sust": _select_surface,
    "txq": _select_query,
    "suq": _select_query,
}
