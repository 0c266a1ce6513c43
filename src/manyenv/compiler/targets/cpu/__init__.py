"""IR to machine code for this processor, through LLVM."""
