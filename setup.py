"""Compiles the Cython kernels; everything else is declared in pyproject.toml."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

kernels = [
    Extension(".".join(source.with_suffix("").parts), [str(source)], extra_compile_args=["-O3"])
    for source in sorted(Path("mutstore").glob("**/*.pyx"))
]
setup(ext_modules=cythonize(kernels, language_level=3))
