#pragma once

// The kernels of this folder are written once and compiled for each instruction set, in a namespace of its
// name. Only what stands between these two macros may use that set. Compiler flags would spread it to every
// inline function of the standard library, whose copies the linker then shares with the whole program.

#define LONGREACH_PRAGMA(text) _Pragma(#text)

#if defined(__clang__)
#define LONGREACH_PUSH_TARGET(features) \
  LONGREACH_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define LONGREACH_POP_TARGET LONGREACH_PRAGMA(clang attribute pop)
#else
#define LONGREACH_PUSH_TARGET(features) \
  LONGREACH_PRAGMA(GCC push_options) LONGREACH_PRAGMA(GCC target(features))
#define LONGREACH_POP_TARGET LONGREACH_PRAGMA(GCC pop_options)
#endif

#define LONGREACH_BEGIN_ISA                 \
  LONGREACH_PUSH_TARGET(LONGREACH_FEATURES) \
  namespace longreach::kernels::LONGREACH_ISA {
#define LONGREACH_END_ISA \
  }                       \
  LONGREACH_POP_TARGET
