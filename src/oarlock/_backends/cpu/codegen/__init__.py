"""From Python to machine code: targets, an emitter of LLVM IR, the compiler and its cache."""
