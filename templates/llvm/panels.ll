; The general GEMM's operands, in any format, as f32. A *panel* is a few rows of one chunk of K:
; their elements, unscaled, and a scale for each *granule*, a run in which neither operand changes
; its scale. It is a multiple of 16, so a dot product needs no other order than that of lanes.ll.
; Odd blocks make granules of one element.
;
; The module's constants give @k, @granule, @chunk and %Chunk, which is that many floats.

define internal i64 @granules_a_chunk() {
  %chunk = load i64, ptr @chunk
  %granule = load i64, ptr @granule
  %count = udiv i64 %chunk, %granule
  ret i64 %count
}

; The elements of K in the chunk at `col`.
define internal i64 @chunk_length(i64 %col) {
  %k = load i64, ptr @k
  %chunk = load i64, ptr @chunk
  %is_even = call i1 @divides(i64 %chunk, i64 %k)
  %length = call i64 @piece(i64 %k, i64 %col, i64 %chunk, i1 %is_even)
  ret i64 %length
}

; `@decode_span` for codes, which leaves them short of their gain. A NaN anywhere in a row spoils
; all of its outputs, so it need not be in its own place.
define internal void @decode_span_quickly(ptr %type, ptr %table, ptr %from, i64 %count, ptr %to) {
entry:
  %codes = load %Codes, ptr %table
  %decode = extractvalue %Codes %codes, 0
  br label %unit
unit:
  %at = phi i64 [ 0, %entry ], [ %next, %unit ]
  %so_far = phi %Bytes [ zeroinitializer, %entry ], [ %watched, %unit ]
  %source = call ptr @at(ptr %type, ptr %from, i64 %at)
  %watched = call %Bytes @watch_for_nan(ptr %type, ptr %source, %Bytes %so_far)
  %values = call %Unit %decode(ptr %source)
  %target = getelementptr float, ptr %to, i64 %at
  store %Unit %values, ptr %target, align 16
  %next = add nuw i64 %at, 32
  %more = icmp ult i64 %next, %count
  br i1 %more, label %unit, label %decoded, !llvm.loop !0
decoded:
  %saw_nan = call i1 @saw_nan(%Bytes %watched)
  br i1 %saw_nan, label %spoil, label %done
spoil:
  store i32 u0x7FFFFFFF, ptr %to
  br label %done
done:
  ret void
}

; Decodes the chunk at `col` of one row, with zeros past the end of K. `quick` is the type's %Codes,
; or null for exact values.
define internal void @decode_chunk(ptr %type, ptr %quick, %Matrix %matrix, i64 %row, i64 %col,
                                   ptr %to) {
  %buffer = alloca { %Chunk, %Unit }, align 64
  %count = call i64 @chunk_length(i64 %col)
  %from = call ptr @readable(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count,
                             ptr %buffer)
  %is_exact = icmp eq ptr %quick, null
  br i1 %is_exact, label %exactly, label %quickly
exactly:
  call void @decode_span(ptr %type, ptr %from, i64 %count, ptr %to, i1 true)
  br label %pad
quickly:
  call void @decode_span_quickly(ptr %type, ptr %quick, ptr %from, i64 %count, ptr %to)
  br label %pad
pad:
  %chunk = load i64, ptr @chunk
  %decoded = call i64 @round_up(i64 %count, i64 32)
  %end = getelementptr float, ptr %to, i64 %decoded
  %spare = sub i64 %chunk, %decoded
  %pieces = lshr i64 %spare, 3
  call void @copy_items(ptr %end, i64 32, ptr @zeros, i64 0, i64 32, i64 %pieces)
  ret void
}

; Copies the scale of each granule of the same chunk, undecoded. Past K, the last repeats.
define internal void @gather_scales(%Format %format, %Matrix %scales, i64 %row, i64 %col, ptr %to) {
entry:
  %type = extractvalue %Format %format, 1
  %block_rows = extractvalue %Format %format, 2
  %block_cols = extractvalue %Format %format, 3
  %size = call i64 @item_bytes(ptr %type)
  %granule = load i64, ptr @granule
  %count = call i64 @granules_a_chunk()
  %cols = call i64 @scale_cols(%Format %format)
  %last_c = sub i64 %cols, 1
  %r = udiv i64 %row, %block_rows
  %chunk = load i64, ptr @chunk
  %length = call i64 @chunk_length(i64 %col)
  %is_whole = icmp eq i64 %length, %chunk
  %is_one_each = icmp eq i64 %block_cols, %granule
  %are_many = icmp uge i64 %count, 4
  %could_be_run = and i1 %is_one_each, %are_many
  %is_run = and i1 %could_be_run, %is_whole
  br i1 %is_run, label %run, label %one
run:
  %first_c = udiv i64 %col, %granule
  call void @move_scales(%Format %format, %Matrix %scales, i64 %r, i64 %first_c, i64 %count,
                         ptr %to, i1 false)
  ret void
one:
  %index = phi i64 [ 0, %entry ], [ %next, %one ]
  %offset = mul i64 %index, %granule
  %element = add i64 %col, %offset
  %any_c = udiv i64 %element, %block_cols
  %c = call i64 @llvm.umin(i64 %any_c, i64 %last_c)
  %source = call ptr @scale_address(%Format %format, %Matrix %scales, i64 %r, i64 %c)
  %target = call ptr @at(ptr %type, ptr %to, i64 %index)
  call void @llvm.memcpy(ptr %target, ptr %source, i64 %size, i1 false)
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %one, label %done, !llvm.loop !0
done:
  ret void
}

; These two fill a panel of `rows` rows from `first_row` on. Past `last_row`, that one repeats.
define internal void @decode_elements(ptr %type, ptr %quick, %Matrix %elements, i64 %first_row,
                                      i64 %last_row, i64 %rows, i64 %col, ptr %panel) {
entry:
  br label %line
line:
  %index = phi i64 [ 0, %entry ], [ %next, %line ]
  %any_row = add i64 %first_row, %index
  %row = call i64 @llvm.umin(i64 %any_row, i64 %last_row)
  %to = getelementptr %Chunk, ptr %panel, i64 %index
  call void @decode_chunk(ptr %type, ptr %quick, %Matrix %elements, i64 %row, i64 %col, ptr %to)
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, %rows
  br i1 %more, label %line, label %done
done:
  ret void
}

define internal void @decode_scales(%Format %format, %Matrix %scales, i64 %first_row, i64 %last_row,
                                    i64 %rows, i64 %col, ptr %panel) {
entry:
  %raw = alloca { %WeightScales, %Unit }, align 64
  %type = extractvalue %Format %format, 1
  %granules = call i64 @granules_a_chunk()
  %has_scales = icmp ne ptr %type, null
  br i1 %has_scales, label %line, label %done
line:
  %index = phi i64 [ 0, %entry ], [ %next, %line ]
  %any_row = add i64 %first_row, %index
  %row = call i64 @llvm.umin(i64 %any_row, i64 %last_row)
  %first_scale = mul i64 %index, %granules
  %raw_line = call ptr @at(ptr %type, ptr %raw, i64 %first_scale)
  call void @gather_scales(%Format %format, %Matrix %scales, i64 %row, i64 %col, ptr %raw_line)
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, %rows
  br i1 %more, label %line, label %decode
decode:
  %count = mul i64 %rows, %granules
  %floats = getelementptr %Chunk, ptr %panel, i64 %rows
  call void @pad(ptr %type, ptr %raw, i64 %count)
  %granule = load i64, ptr @granule
  %follows_elements = icmp eq i64 %granule, 1
  call void @decode_span(ptr %type, ptr %raw, i64 %count, ptr %floats, i1 %follows_elements)
  br label %done
done:
  ret void
}

; Fetches a later chunk of 16 rows, which are more streams than hardware follows well.
define internal void @prefetch_rows(ptr %type, %Matrix %matrix, i64 %first_row, i64 %col) {
entry:
  %chunk = load i64, ptr @chunk
  %bytes = call i64 @bytes(ptr %type, i64 %chunk)
  %ahead = add i64 %col, 512
  br label %line
line:
  %index = phi i64 [ 0, %entry ], [ %next, %line_done ]
  %row = add i64 %first_row, %index
  %start = call ptr @address(ptr %type, %Matrix %matrix, i64 %row, i64 %ahead)
  br label %one
one:
  %offset = phi i64 [ 0, %line ], [ %next_offset, %one ]
  %wanted = getelementptr i8, ptr %start, i64 %offset
  call void @llvm.prefetch(ptr %wanted, i32 0, i32 2, i32 1)
  %next_offset = add nuw i64 %offset, 64
  %more_bytes = icmp ult i64 %next_offset, %bytes
  br i1 %more_bytes, label %one, label %line_done, !llvm.loop !0
line_done:
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, 16
  br i1 %more, label %line, label %done
done:
  ret void
}

; Packed weights (codegen/packed_layout.hpp) hold 4 bytes of each row of a strip together. This turns
; the chunk at `col` of 8 rows back into rows, @chunk bytes apart.
define internal void @unpack_rows(ptr %type, ptr %strips, i64 %first_row, i64 %col, ptr %rows) {
entry:
  %strip_rows = load i64, ptr @strip_rows
  %strip_bytes = load i64, ptr @strip_bytes
  %header_bytes = load i64, ptr @strip_header_bytes
  %strip = udiv i64 %first_row, %strip_rows
  %lane = urem i64 %first_row, %strip_rows
  %strip_offset = mul i64 %strip, %strip_bytes
  %quads_offset = add i64 %strip_offset, %header_bytes
  %whole_quads = getelementptr i8, ptr %strips, i64 %quads_offset
  %quads = getelementptr i32, ptr %whole_quads, i64 %lane
  %length = call i64 @chunk_length(i64 %col)
  %count = call i64 @bytes(ptr %type, i64 %length)
  %first = call i64 @bytes(ptr %type, i64 %col)
  br label %square
square:
  %at = phi i64 [ 0, %entry ], [ %next, %square ]
  %byte = add i64 %first, %at
  %offset = mul i64 %byte, %strip_rows
  %from = getelementptr i8, ptr %quads, i64 %offset
  %to = getelementptr i8, ptr %rows, i64 %at
  %ahead = getelementptr i8, ptr %from, i64 4096
  %own_lines = getelementptr [12 x i8], ptr %ahead, i64 %lane
  %further = getelementptr i8, ptr %own_lines, i64 64
  call void @llvm.prefetch(ptr %own_lines, i32 0, i32 2, i32 1)
  call void @llvm.prefetch(ptr %further, i32 0, i32 2, i32 1)
  call void @transpose_quads(ptr %from, ptr %to)
  %next = add nuw i64 %at, 16
  %more = icmp ult i64 %next, %count
  br i1 %more, label %square, label %done
done:
  ret void
}

; Four quads become 16 bytes of each row. Rows r and r + 4 move together, as halves of a vector.
define internal void @transpose_quads(ptr %quads, ptr %rows) {
  %lanes = load i64, ptr @strip_rows
  %second = getelementptr i32, ptr %quads, i64 %lanes
  %third = getelementptr i32, ptr %second, i64 %lanes
  %fourth = getelementptr i32, ptr %third, i64 %lanes
  %a = load <8 x i32>, ptr %quads, align 1
  %b = load <8 x i32>, ptr %second, align 1
  %c = load <8 x i32>, ptr %third, align 1
  %d = load <8 x i32>, ptr %fourth, align 1
  %low.ab = call <8 x i32> @interleave_low(<8 x i32> %a, <8 x i32> %b)
  %low.cd = call <8 x i32> @interleave_low(<8 x i32> %c, <8 x i32> %d)
  %high.ab = call <8 x i32> @interleave_high(<8 x i32> %a, <8 x i32> %b)
  %high.cd = call <8 x i32> @interleave_high(<8 x i32> %c, <8 x i32> %d)
  call void @store_four_rows(<8 x i32> %low.ab, <8 x i32> %low.cd, ptr %rows, i64 0)
  call void @store_four_rows(<8 x i32> %high.ab, <8 x i32> %high.cd, ptr %rows, i64 2)
  ret void
}

define internal <8 x i32> @interleave_low(<8 x i32> %a, <8 x i32> %b) {
  %mixed = shufflevector <8 x i32> %a, <8 x i32> %b,
    <8 x i32> <i32 0, i32 8, i32 1, i32 9, i32 4, i32 12, i32 5, i32 13>
  ret <8 x i32> %mixed
}

define internal <8 x i32> @interleave_high(<8 x i32> %a, <8 x i32> %b) {
  %mixed = shufflevector <8 x i32> %a, <8 x i32> %b,
    <8 x i32> <i32 2, i32 10, i32 3, i32 11, i32 6, i32 14, i32 7, i32 15>
  ret <8 x i32> %mixed
}

define internal void @store_four_rows(<8 x i32> %left, <8 x i32> %right, ptr %rows, i64 %row) {
  %first = shufflevector <8 x i32> %left, <8 x i32> %right,
    <8 x i32> <i32 0, i32 1, i32 8, i32 9, i32 4, i32 5, i32 12, i32 13>
  %second = shufflevector <8 x i32> %left, <8 x i32> %right,
    <8 x i32> <i32 2, i32 3, i32 10, i32 11, i32 6, i32 7, i32 14, i32 15>
  %next_row = add i64 %row, 1
  call void @store_two_rows(<8 x i32> %first, ptr %rows, i64 %row)
  call void @store_two_rows(<8 x i32> %second, ptr %rows, i64 %next_row)
  ret void
}

define internal void @store_two_rows(<8 x i32> %both, ptr %rows, i64 %row) {
  %low = call <4 x i32> @llvm.vector.extract(<8 x i32> %both, i64 0)
  %high = call <4 x i32> @llvm.vector.extract(<8 x i32> %both, i64 4)
  %chunk = load i64, ptr @chunk
  %offset = mul i64 %row, %chunk
  %to_low = getelementptr i8, ptr %rows, i64 %offset
  %to_high = getelementptr [4 x i8], ptr %to_low, i64 %chunk
  store <4 x i32> %low, ptr %to_low, align 16
  store <4 x i32> %high, ptr %to_high, align 16
  ret void
}
