; The general GEMM's inner loops. A register *tile* is 8 dot products, @tile_rows rows of the
; activations by @tile_cols of the weights. Each runs along K in the lanes of one %Lanes vector.

; Where a tile's operands are. Rows of elements are a %Chunk apart.
%Operands = type {
  ptr,  ; 0 the activations' elements
  ptr,  ; 1 their scales
  ptr,  ; 2 the weights' elements
  ptr,  ; 3 their scales
  ptr   ; 4 the totals, in rows of 16 %Lanes
}

; Calls `void body(%Operands, i64 row, i64 col, i64 at, ptr sum)` for each of the 8.
define internal void @each_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums) {
  call void @one_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums, i64 0)
  call void @one_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums, i64 1)
  call void @one_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums, i64 2)
  call void @one_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums, i64 3)
  call void @one_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums, i64 4)
  call void @one_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums, i64 5)
  call void @one_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums, i64 6)
  call void @one_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums, i64 7)
  ret void
}

define internal void @one_sum(ptr %body, %Operands %operands, i64 %at, ptr %sums, i64 %index) {
  %tile_cols = load i64, ptr @tile_cols
  %row = udiv i64 %index, %tile_cols
  %col = urem i64 %index, %tile_cols
  %sum = getelementptr %Lanes, ptr %sums, i64 %index
  call void %body(%Operands %operands, i64 %row, i64 %col, i64 %at, ptr %sum)
  ret void
}

define internal void @zero_sum(%Operands %operands, i64 %row, i64 %col, i64 %at, ptr %sum) {
  store %Lanes zeroinitializer, ptr %sum
  ret void
}

define internal void @add_products(%Operands %operands, i64 %row, i64 %col, i64 %at, ptr %sum) {
  %activations = extractvalue %Operands %operands, 0
  %weights = extractvalue %Operands %operands, 2
  %a_from = getelementptr %Chunk, ptr %activations, i64 %row, i64 %at
  %b_from = getelementptr %Chunk, ptr %weights, i64 %col, i64 %at
  %a = load %Lanes, ptr %a_from, align 16
  %b = load %Lanes, ptr %b_from, align 16
  %so_far = load %Lanes, ptr %sum
  %is_odd = call i1 @has_odd_blocks()
  br i1 %is_odd, label %scaled, label %unscaled
unscaled:
  %raised = call %Lanes @llvm.fmuladd(%Lanes %a, %Lanes %b, %Lanes %so_far)
  store %Lanes %raised, ptr %sum
  ret void
scaled:
  %short = fmul %Lanes %a, %b
  %product = call %Lanes @with_gain(%Lanes %short)
  %scale = call %Lanes @both_scales(%Operands %operands, i64 %row, i64 %col, i64 %at)
  %raised_by_scaled = call %Lanes @llvm.fmuladd(%Lanes %product, %Lanes %scale, %Lanes %so_far)
  store %Lanes %raised_by_scaled, ptr %sum
  ret void
}

; Then each product is scaled, and a sum runs over a whole chunk.
define internal i1 @has_odd_blocks() {
  %granule = load i64, ptr @granule
  %is_odd = icmp eq i64 %granule, 1
  ret i1 %is_odd
}

; The scales of one row, for the lanes that start at element `at`.
define internal %Lanes @lane_scales(ptr %scales, i64 %row, i64 %at) {
  %granule = load i64, ptr @granule
  %granules = call i64 @granules_a_chunk()
  %row_start = mul i64 %row, %granules
  %in_row = udiv i64 %at, %granule
  %row_scales = getelementptr float, ptr %scales, i64 %row_start
  %from = getelementptr float, ptr %row_scales, i64 %in_row
  %is_odd = call i1 @has_odd_blocks()
  br i1 %is_odd, label %each, label %same
each:
  %scales_of_each = load %Lanes, ptr %from, align 16
  ret %Lanes %scales_of_each
same:
  %scale = load float, ptr %from
  %all = call %Lanes @splat_lanes(float %scale)
  ret %Lanes %all
}

define internal %Lanes @splat_lanes(float %value) {
  %first = insertelement %Lanes poison, float %value, i64 0
  %all = shufflevector %Lanes %first, %Lanes poison, %LaneIndices zeroinitializer
  ret %Lanes %all
}

; With few rows, decoding is most of the work. Then @quick_codes is the weights' %Codes, and their
; gain is applied here, once for a whole granule.
define internal %Lanes @with_gain(%Lanes %sum) {
  %quick = load ptr, ptr @quick_codes
  %is_exact = icmp eq ptr %quick, null
  br i1 %is_exact, label %exact, label %short
exact:
  ret %Lanes %sum
short:
  %codes = load %Codes, ptr %quick
  %gain = extractvalue %Codes %codes, 1
  %gains = call %Lanes @splat_lanes(float %gain)
  %gained = fmul %Lanes %sum, %gains
  ret %Lanes %gained
}

define internal %Lanes @both_scales(%Operands %operands, i64 %row, i64 %col, i64 %at) {
  %a_scales = extractvalue %Operands %operands, 1
  %b_scales = extractvalue %Operands %operands, 3
  %b_scale = call %Lanes @lane_scales(ptr %b_scales, i64 %col, i64 %at)
  %a = load %Format, ptr @a
  %a_scale_type = extractvalue %Format %a, 1
  %has_both = icmp ne ptr %a_scale_type, null
  br i1 %has_both, label %both, label %one
one:
  ret %Lanes %b_scale
both:
  %a_scale = call %Lanes @lane_scales(ptr %a_scales, i64 %row, i64 %at)
  %product = fmul %Lanes %a_scale, %b_scale
  ret %Lanes %product
}

define internal void @add_to_total(%Operands %operands, i64 %row, i64 %col, i64 %at, ptr %sum) {
  %totals = extractvalue %Operands %operands, 4
  %total = getelementptr [16 x %Lanes], ptr %totals, i64 %row, i64 %col
  %summed = load %Lanes, ptr %sum
  %so_far = load %Lanes, ptr %total
  %is_odd = call i1 @has_odd_blocks()
  br i1 %is_odd, label %scaled, label %unscaled
scaled:
  %added = fadd %Lanes %summed, %so_far
  store %Lanes %added, ptr %total
  ret void
unscaled:
  %partial = call %Lanes @with_gain(%Lanes %summed)
  %scale = call %Lanes @both_scales(%Operands %operands, i64 %row, i64 %col, i64 %at)
  %raised = call %Lanes @llvm.fmuladd(%Lanes %partial, %Lanes %scale, %Lanes %so_far)
  store %Lanes %raised, ptr %total
  ret void
}

; Adds `count` elements of K to a tile's totals. The sums of each granule start from zero, so that
; scales are applied to them, and round neither operand.
define internal void @multiply_tile(%Operands %operands, i64 %count) {
entry:
  %sums = alloca [8 x %Lanes]
  %lanes = load i64, ptr @lanes
  %granule = load i64, ptr @granule
  %end = call i64 @round_up(i64 %count, i64 16)
  %is_odd = call i1 @has_odd_blocks()
  %length = select i1 %is_odd, i64 %end, i64 %granule
  br label %run
run:
  %start = phi i64 [ 0, %entry ], [ %next_start, %run_done ]
  call void @each_sum(ptr @zero_sum, %Operands %operands, i64 %start, ptr %sums)
  br label %step
step:
  %offset = phi i64 [ 0, %run ], [ %next_offset, %step ]
  %at = add nuw i64 %start, %offset
  call void @each_sum(ptr @add_products, %Operands %operands, i64 %at, ptr %sums)
  %next_offset = add nuw i64 %offset, %lanes
  %more_steps = icmp ult i64 %next_offset, %length
  br i1 %more_steps, label %step, label %run_done, !llvm.loop !0
run_done:
  call void @each_sum(ptr @add_to_total, %Operands %operands, i64 %start, ptr %sums)
  %next_start = add nuw i64 %start, %length
  %more_runs = icmp ult i64 %next_start, %end
  br i1 %more_runs, label %run, label %done
done:
  ret void
}
