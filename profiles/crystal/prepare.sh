#!/bin/sh
# Run in a copy of the source. Debian ships it as lib/, without its LLVM glue or the markd shard.
set -e
here=$(dirname "$0")
if [ ! -d src ]; then
  mv lib src
  cp "$here/llvm_ext.cc" src/llvm/ext/
  mkdir -p lib/markd/src
  cp "$here/no_markd.cr" lib/markd/src/markd.cr
  : > src/compiler/crystal/tools/doc/markd_doc_renderer.cr
fi
# Debian builds its own glue with the stack protector, and the result may not be less hardened.
c++ -O2 -fPIC -fstack-protector-strong -w $("$LLVM_CONFIG" --cxxflags) -c src/llvm/ext/llvm_ext.cc -o src/llvm/ext/llvm_ext.o
