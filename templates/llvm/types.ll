; The vocabulary of every template. A module is this file, then the constants that
; codegen/llvm/ writes for one spec, then the templates that the op needs.
;
; The generator inlines every function that is not `noinline`, from the top down, and folds
; constants as it goes. So a branch on a format, or a call through a table, costs nothing.

; Kernels work on a *unit* of 32 consecutive elements. LLVM splits it into the target's registers.
; lanes.ll gives the order of a %Unit's lanes.
%Unit = type <32 x float>
%Words = type <32 x i32>
%Pairs = type <16 x i32>
%Halves = type <32 x i16>
%Bytes = type <32 x i8>
%Mask = type <32 x i1>

; An element type. floats.ll and codes.ll have one for each DType.
%Type = type {
  i64,    ; 0 its bits
  ptr,    ; 1 %Unit decode(ptr from)
  ptr,    ; 2 void encode(ptr to, %Unit, i1 has_nan), where false promises that there is none
  i32,    ; 3 the bits of the NaN that we write
  i32,    ; 4 the bits of infinity
  float,  ; 5 its least positive value
  float   ; 6 its largest finite value
}

%Format = type {
  ptr,  ; 0 the elements' %Type
  ptr,  ; 1 the scales' %Type, or null
  i64,  ; 2 a block's rows, at most 2^31
  i64,  ; 3 a block's columns, at most K
  i64   ; 4 the rows of a swizzled tile, or 0 for a layout that has strides
}

; RawMatrix and Pass in codegen/stage.hpp. Every argument block starts with a %Pass.
%Matrix = type { ptr, i64, i64 }  ; data, and the strides of a row and of a column in bytes
%Pass = type { ptr, i64, i64 }    ; scratch, first row, rows
