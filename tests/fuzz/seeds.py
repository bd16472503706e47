"""One small, sound file of each kind."""

import workbench
from tests.binary_samples import IR, LONG_NAME, PTX, archive_of, code, small_bundle, small_fatbin
from workbench.formats import saved_types
from workbench.formats.binaries.host_object import write_host_object
from workbench.formats.cpp import cpptypes


def seeds():
    import lz4.block
    import zstandard

    text, bundles = PTX.encode(), small_bundle() + small_bundle("größe", options=3)
    pair = cpptypes.Struct("Pair", 16, (cpptypes.Field("at", cpptypes.parse_type("float4 const*"), 8),))
    host = write_host_object(small_bundle(), "small")
    return {
        "bundles": bundles + bytes(8),
        "object": host,
        "archive": archive_of(("//", b"a_very_long_member_name.o/\n"), ("/0", host), ("#1/4", b"k.px" + text)),
        "fatbin": small_fatbin(),
        "zstd": small_fatbin(zstandard.compress(text), 0x8000, len(text)),
        "lz4": small_fatbin(lz4.block.compress(text, store_size=False), 0x2000, len(text)),
        "ptx": text + saved_types.as_line(saved_types.SavedTypes({"go": (("pair", pair),)})),
        "ir": IR.replace(LONG_NAME, "about").encode(),
        "ltoir": code("ltoir")[:200],
        "cubin": workbench.compile("__device__ int n; __global__ void go(int* x) { *x = n; }", arch=90).cubin,
    }
