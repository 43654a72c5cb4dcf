"""Compiles the Cython kernels; everything else is declared in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Full debugging information is slow to write. CFLAGS may ask for its own level of optimisation.
flags = ["-g1"] if "-O" in os.environ.get("CFLAGS", "") else ["-g1", "-O3"]
kernels = [
    Extension(".".join(source.with_suffix("").parts), [str(source)], extra_compile_args=flags)
    for source in sorted(Path("mutstore").glob("**/*.pyx"))
]
# Typed memoryviews need much support code. Compiled once, and not into each kernel, it costs a fraction of the time.
SUPPORT = "mutstore._cython_support"
kernels.append(Extension(SUPPORT, ["mutstore/_cython_support.c"], extra_compile_args=flags))
if __name__ == "__main__":  # Cython's worker processes may import this file
    cores = min(os.cpu_count() or 1, 8)
    modules = cythonize(kernels, language_level=3, nthreads=cores, shared_utility_qualified_name=SUPPORT)
    setup(ext_modules=modules, options={"build_ext": {"parallel": cores}})
