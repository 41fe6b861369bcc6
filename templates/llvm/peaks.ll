; The largest magnitude in each block of a tile: its *peak*. Magnitudes are compared as integers,
; undecoded, so a NaN or an infinity wins over every finite value.

; 16 running maxima of one block.
%Run = type <16 x %Bits>
%RunPerBlock = type [256 x %Run]

define internal %Run @splat_run(%Bits %value) {
  %first = insertelement %Run poison, %Bits %value, i64 0
  %all = shufflevector %Run %first, %Run poison, <16 x i32> zeroinitializer
  ret %Run %all
}

; A field of the plain type, in each lane.
define internal %Run @plain_field(i64 %index) {
  %type = load ptr, ptr @plain
  %nan_field = getelementptr %Type, ptr %type, i64 0, i32 3
  %field = getelementptr i32, ptr %nan_field, i64 %index
  %bits = load %Bits, ptr %field
  %all = call %Run @splat_run(%Bits %bits)
  ret %Run %all
}

; Our NaN has every bit but the sign.
define internal %Run @magnitudes(ptr %from, i64 %at) {
  %source = getelementptr %Bits, ptr %from, i64 %at
  %bits = load %Run, ptr %source, align 1
  %mask = call %Run @plain_field(i64 0)
  %magnitudes = and %Run %bits, %mask
  ret %Run %magnitudes
}

define internal <16 x i1> @are_finite(%Run %magnitudes) {
  %infinity = call %Run @plain_field(i64 1)
  %are_finite = icmp slt %Run %magnitudes, %infinity
  ret <16 x i1> %are_finite
}

; Raises `start` by `count` elements. If `is_exact`, it ignores the rest of the last 16.
define internal %Run @run_maxima(%Run %start, ptr %from, i64 %count, i1 %is_exact,
                                 i1 %finite_only) {
entry:
  br label %run
run:
  %at = phi i64 [ 0, %entry ], [ %next, %run ]
  %maxima = phi %Run [ %start, %entry ], [ %raised, %run ]
  %all = call %Run @magnitudes(ptr %from, i64 %at)
  %in_block = call <16 x i1> @llvm.get.active.lane.mask(i64 %at, i64 %count)
  %is_finite = call <16 x i1> @are_finite(%Run %all)
  %inside = select i1 %is_exact, <16 x i1> %in_block, <16 x i1> splat (i1 true)
  %allowed = select i1 %finite_only, <16 x i1> %is_finite, <16 x i1> splat (i1 true)
  %counts = and <16 x i1> %inside, %allowed
  %counted = select <16 x i1> %counts, %Run %all, %Run zeroinitializer
  %raised = call %Run @llvm.smax(%Run %maxima, %Run %counted)
  %next = add nuw i64 %at, 16
  %more = icmp ult i64 %next, %count
  br i1 %more, label %run, label %done, !llvm.loop !0
done:
  ret %Run %raised
}

; Raises each block's %Run in `runs` by one span.
define internal void @measure_span(ptr %block, i64 %row, i64 %col, i64 %count, i1 %is_first,
                                   ptr %runs) {
entry:
  %buffer = alloca %PlainSpan, align 64
  %type = load ptr, ptr @plain
  %matrix = call %Matrix @argument(ptr %block, ptr @plain_argument)
  %k = load i64, ptr @k
  %block_cols = call i64 @block_cols()
  %span = load i64, ptr @span
  %divides_k = call i1 @divides(i64 %block_cols, i64 %k)
  %fits_span = icmp ule i64 %block_cols, %span
  %is_even = and i1 %divides_k, %fits_span
  %is_regular = call i1 @blocks_hold_runs_of(i64 16)
  %is_odd = xor i1 %is_regular, true
  br i1 %is_regular, label %regular, label %odd
regular:
  %readable = call ptr @readable(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count,
                                 ptr %buffer)
  br label %one
odd:  ; The last run of the last block may pass the end of the span.
  call void @buffer_span(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count, ptr %buffer)
  br label %one
one:
  %from = phi ptr [ %readable, %regular ], [ %buffer, %odd ], [ %next_from, %one ]
  %at = phi i64 [ 0, %regular ], [ 0, %odd ], [ %next_at, %one ]
  %slot = phi ptr [ %runs, %regular ], [ %runs, %odd ], [ %next_slot, %one ]
  %width = call i64 @piece(i64 %count, i64 %at, i64 %block_cols, i1 %is_even)
  %so_far = load %Run, ptr %slot, align 32
  %start = select i1 %is_first, %Run zeroinitializer, %Run %so_far
  %maxima = call %Run @run_maxima(%Run %start, ptr %from, i64 %width, i1 %is_odd, i1 false)
  store %Run %maxima, ptr %slot, align 32
  %next_from = getelementptr %Bits, ptr %from, i64 %block_cols
  %next_slot = getelementptr %Run, ptr %slot, i64 1
  %next_at = add nuw i64 %at, %block_cols
  %more = icmp ult i64 %next_at, %count
  br i1 %more, label %one, label %done
done:
  ret void
}

; These reduce 2, 4, 8 and 16 runs side by side, which takes one maximum and two shuffles a block.
; Until the last step, the shuffles stay inside 128 bits of a 16-bit type.
define internal %Run @peaks_of_2(ptr %runs) {
  %later = getelementptr %Run, ptr %runs, i64 1
  %a = load %Run, ptr %runs, align 32
  %b = load %Run, ptr %later, align 32
  %low = shufflevector %Run %a, %Run %b, <16 x i32> <i32 0, i32 16, i32 1, i32 17, i32 2, i32 18,
    i32 3, i32 19, i32 8, i32 24, i32 9, i32 25, i32 10, i32 26, i32 11, i32 27>
  %high = shufflevector %Run %a, %Run %b, <16 x i32> <i32 4, i32 20, i32 5, i32 21, i32 6, i32 22,
    i32 7, i32 23, i32 12, i32 28, i32 13, i32 29, i32 14, i32 30, i32 15, i32 31>
  %maxima = call %Run @llvm.smax(%Run %low, %Run %high)
  ret %Run %maxima
}

define internal %Run @peaks_of_4(ptr %runs) {
  %later = getelementptr %Run, ptr %runs, i64 2
  %a = call %Run @peaks_of_2(ptr %runs)
  %b = call %Run @peaks_of_2(ptr %later)
  %low = shufflevector %Run %a, %Run %b, <16 x i32> <i32 0, i32 1, i32 16, i32 17, i32 2, i32 3,
    i32 18, i32 19, i32 8, i32 9, i32 24, i32 25, i32 10, i32 11, i32 26, i32 27>
  %high = shufflevector %Run %a, %Run %b, <16 x i32> <i32 4, i32 5, i32 20, i32 21, i32 6, i32 7,
    i32 22, i32 23, i32 12, i32 13, i32 28, i32 29, i32 14, i32 15, i32 30, i32 31>
  %maxima = call %Run @llvm.smax(%Run %low, %Run %high)
  ret %Run %maxima
}

define internal %Run @peaks_of_8(ptr %runs) {
  %later = getelementptr %Run, ptr %runs, i64 4
  %a = call %Run @peaks_of_4(ptr %runs)
  %b = call %Run @peaks_of_4(ptr %later)
  %low = shufflevector %Run %a, %Run %b, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 16, i32 17,
    i32 18, i32 19, i32 8, i32 9, i32 10, i32 11, i32 24, i32 25, i32 26, i32 27>
  %high = shufflevector %Run %a, %Run %b, <16 x i32> <i32 4, i32 5, i32 6, i32 7, i32 20, i32 21,
    i32 22, i32 23, i32 12, i32 13, i32 14, i32 15, i32 28, i32 29, i32 30, i32 31>
  %maxima = call %Run @llvm.smax(%Run %low, %Run %high)
  ret %Run %maxima
}

define internal %Run @peaks_of_16(ptr %runs) {
  %later = getelementptr %Run, ptr %runs, i64 8
  %a = call %Run @peaks_of_8(ptr %runs)
  %b = call %Run @peaks_of_8(ptr %later)
  %low = shufflevector %Run %a, %Run %b, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5,
    i32 6, i32 7, i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23>
  %high = shufflevector %Run %a, %Run %b, <16 x i32> <i32 8, i32 9, i32 10, i32 11, i32 12, i32 13,
    i32 14, i32 15, i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  %maxima = call %Run @llvm.smax(%Run %low, %Run %high)
  ret %Run %maxima
}

; Writes the peak of each block to `peaks`, with zeros up to a whole unit.
define internal void @measure_tile(%Tile %tile, ptr %peaks) {
entry:
  %runs = alloca %RunPerBlock, align 64
  call void @each_span(ptr @measure_span, %Tile %tile, ptr %runs)
  %blocks = call i64 @blocks_in(%Tile %tile)
  %padded = call i64 @round_up(i64 %blocks, i64 32)
  %end = getelementptr %Run, ptr %runs, i64 %blocks
  %spare = sub i64 %padded, %blocks
  %type = load ptr, ptr @plain
  %spare_elements = shl i64 %spare, 4
  %spare_bytes = call i64 @bytes(ptr %type, i64 %spare_elements)
  %spare_pieces = lshr i64 %spare_bytes, 5
  call void @copy_items(ptr %end, i64 32, ptr @zeros, i64 0, i64 32, i64 %spare_pieces)
  br label %group
group:
  %at = phi i64 [ 0, %entry ], [ %next, %group ]
  %from = getelementptr %Run, ptr %runs, i64 %at
  %sixteen = call %Run @peaks_of_16(ptr %from)
  %to = getelementptr %Bits, ptr %peaks, i64 %at
  store %Run %sixteen, ptr %to, align 32
  %next = add nuw i64 %at, 16
  %more = icmp ult i64 %next, %padded
  br i1 %more, label %group, label %done
done:
  ret void
}

; The stage that finds the peak of the whole tensor, in scratch, where a zero must stand first.
; NVFP4's global scale takes finite elements alone.
define void @survey(ptr noalias %block, i64 %task) {
  call void @each_tile(ptr @survey_tile, ptr %block, i64 %task)
  ret void
}

define internal void @survey_tile(%Tile %tile) {
  call void @each_span(ptr @survey_span, %Tile %tile, ptr null)
  ret void
}

define internal void @survey_span(ptr %block, i64 %row, i64 %col, i64 %count, i1 %is_first,
                                  ptr %unused) {
  %buffer = alloca %PlainSpan, align 64
  %type = load ptr, ptr @plain
  %matrix = call %Matrix @argument(ptr %block, ptr @plain_argument)
  %from = call ptr @readable(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count,
                             ptr %buffer)
  %finite_only = call i1 @is_nvfp4()
  %maxima = call %Run @run_maxima(%Run zeroinitializer, ptr %from, i64 %count, i1 false,
                                  i1 %finite_only)
  %peak = call %Bits @llvm.vector.reduce.smax(%Run %maxima)
  %shared = call ptr @scratch(ptr %block)
  %so_far = load atomic %Bits, ptr %shared monotonic, align 4
  %is_higher = icmp sgt %Bits %peak, %so_far
  br i1 %is_higher, label %raise, label %done
raise:
  atomicrmw max ptr %shared, %Bits %peak monotonic, align 4
  br label %done
done:
  ret void
}

; Writes what `@survey` found to `peaks`, with zeros up to a whole unit.
define internal void @surveyed_peak(ptr %block, ptr %peaks) {
  %shared = call ptr @scratch(ptr %block)
  %peak = load %Bits, ptr %shared
  %unit = insertelement <32 x %Bits> zeroinitializer, %Bits %peak, i64 0
  store <32 x %Bits> %unit, ptr %peaks, align 32
  ret void
}
