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

; Decodes the chunk at `col` of one row, with zeros past the end of K.
define internal void @decode_chunk(ptr %type, %Matrix %matrix, i64 %row, i64 %col, ptr %to) {
  %buffer = alloca { %Chunk, %Unit }, align 64
  %count = call i64 @chunk_length(i64 %col)
  %from = call ptr @readable(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count,
                             ptr %buffer)
  call void @decode_span(ptr %type, ptr %from, i64 %count, ptr %to, i1 true)
  %chunk = load i64, ptr @chunk
  %decoded = call i64 @round_up(i64 %count, i64 32)
  %end = getelementptr float, ptr %to, i64 %decoded
  %spare = sub i64 %chunk, %decoded
  %pieces = lshr i64 %spare, 3
  call void @copy_items(ptr %end, i64 32, ptr @zeros, i64 0, i64 32, i64 %pieces)
  ret void
}

; Copies the scale of each granule of the same chunk, undecoded. Past the end of K, the last repeats.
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
  br label %one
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
  br i1 %more, label %one, label %done
done:
  ret void
}

; Fills a panel of `rows` rows from `first_row` on. Past `last_row`, that one repeats.
define internal void @decode_panel(%Format %format, %Matrix %elements, %Matrix %scales,
                                   i64 %first_row, i64 %last_row, i64 %rows, i64 %col, ptr %panel) {
entry:
  %raw = alloca { %WeightScales, %Unit }, align 64
  %type = extractvalue %Format %format, 0
  %scale_type = extractvalue %Format %format, 1
  %has_scales = icmp ne ptr %scale_type, null
  %granules = call i64 @granules_a_chunk()
  br label %line
line:
  %index = phi i64 [ 0, %entry ], [ %next, %line_done ]
  %any_row = add i64 %first_row, %index
  %row = call i64 @llvm.umin(i64 %any_row, i64 %last_row)
  %to = getelementptr %Chunk, ptr %panel, i64 %index
  call void @decode_chunk(ptr %type, %Matrix %elements, i64 %row, i64 %col, ptr %to)
  br i1 %has_scales, label %gather, label %line_done
gather:
  %first_scale = mul i64 %index, %granules
  %raw_line = call ptr @at(ptr %scale_type, ptr %raw, i64 %first_scale)
  call void @gather_scales(%Format %format, %Matrix %scales, i64 %row, i64 %col, ptr %raw_line)
  br label %line_done
line_done:
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, %rows
  br i1 %more, label %line, label %lines_done
lines_done:
  br i1 %has_scales, label %decode, label %done
decode:
  %count = mul i64 %rows, %granules
  %floats = getelementptr %Chunk, ptr %panel, i64 %rows
  call void @pad(ptr %scale_type, ptr %raw, i64 %count)
  %granule = load i64, ptr @granule
  %follows_elements = icmp eq i64 %granule, 1
  call void @decode_span(ptr %scale_type, ptr %raw, i64 %count, ptr %floats, i1 %follows_elements)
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

; Packed weights (codegen/packed_layout.hpp) hold 4 codes of each of 8 rows together. This turns
; the chunk at `col` of one strip back into rows, each @chunk bytes long.
define internal void @unpack_strip(ptr %strips, i64 %strip, i64 %col, ptr %rows) {
entry:
  %strip_bytes = load i64, ptr @strip_bytes
  %header_bytes = load i64, ptr @strip_header_bytes
  %strip_offset = mul i64 %strip, %strip_bytes
  %quads_offset = add i64 %strip_offset, %header_bytes
  %quads = getelementptr i8, ptr %strips, i64 %quads_offset
  %count = call i64 @chunk_length(i64 %col)
  br label %square
square:
  %at = phi i64 [ 0, %entry ], [ %next, %square ]
  %element = add i64 %col, %at
  %from = getelementptr [8 x i8], ptr %quads, i64 %element
  %to = getelementptr i8, ptr %rows, i64 %at
  %ahead = getelementptr i8, ptr %from, i64 4096
  %further = getelementptr i8, ptr %ahead, i64 64
  call void @llvm.prefetch(ptr %ahead, i32 0, i32 2, i32 1)
  call void @llvm.prefetch(ptr %further, i32 0, i32 2, i32 1)
  call void @transpose_quads(ptr %from, ptr %to, i64 0)
  call void @transpose_quads(ptr %from, ptr %to, i64 4)
  %next = add nuw i64 %at, 16
  %more = icmp ult i64 %next, %count
  br i1 %more, label %square, label %done
done:
  ret void
}

; Four quads of the four rows from `row` on.
define internal void @transpose_quads(ptr %quads, ptr %rows, i64 %row) {
  %from.0 = getelementptr [8 x i32], ptr %quads, i64 0, i64 %row
  %from.1 = getelementptr [8 x i32], ptr %quads, i64 1, i64 %row
  %from.2 = getelementptr [8 x i32], ptr %quads, i64 2, i64 %row
  %from.3 = getelementptr [8 x i32], ptr %quads, i64 3, i64 %row
  %quad.0 = load <4 x i32>, ptr %from.0, align 1
  %quad.1 = load <4 x i32>, ptr %from.1, align 1
  %quad.2 = load <4 x i32>, ptr %from.2, align 1
  %quad.3 = load <4 x i32>, ptr %from.3, align 1
  %low.01 = shufflevector <4 x i32> %quad.0, <4 x i32> %quad.1, <4 x i32> <i32 0, i32 4, i32 1, i32 5>
  %low.23 = shufflevector <4 x i32> %quad.2, <4 x i32> %quad.3, <4 x i32> <i32 0, i32 4, i32 1, i32 5>
  %top.01 = shufflevector <4 x i32> %quad.0, <4 x i32> %quad.1, <4 x i32> <i32 2, i32 6, i32 3, i32 7>
  %top.23 = shufflevector <4 x i32> %quad.2, <4 x i32> %quad.3, <4 x i32> <i32 2, i32 6, i32 3, i32 7>
  %top_row = add i64 %row, 2
  call void @store_two_rows(<4 x i32> %low.01, <4 x i32> %low.23, ptr %rows, i64 %row)
  call void @store_two_rows(<4 x i32> %top.01, <4 x i32> %top.23, ptr %rows, i64 %top_row)
  ret void
}

define internal void @store_two_rows(<4 x i32> %left, <4 x i32> %right, ptr %rows, i64 %row) {
  %first = shufflevector <4 x i32> %left, <4 x i32> %right, <4 x i32> <i32 0, i32 1, i32 4, i32 5>
  %second = shufflevector <4 x i32> %left, <4 x i32> %right, <4 x i32> <i32 2, i32 3, i32 6, i32 7>
  %chunk = load i64, ptr @chunk
  %offset = mul i64 %row, %chunk
  %to_first = getelementptr i8, ptr %rows, i64 %offset
  %to_second = getelementptr i8, ptr %to_first, i64 %chunk
  store <4 x i32> %first, ptr %to_first, align 16
  store <4 x i32> %second, ptr %to_second, align 16
  ret void
}
