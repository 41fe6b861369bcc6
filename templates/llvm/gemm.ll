; The general GEMM, for any pair of formats. `@prepare` decodes the activations into scratch.
; A task of `@multiply` owns @task_rows x 16 outputs, and decodes their weights onto its stack.
;
; Besides those of panels.ll and gemm_tile.ll, the module's constants give @n, the formats @a and
; @b, the types @out and @bias (or null), and the sizes of %ActivationPanel, %WeightScales,
; %WeightCodes and %Totals.

; GemmBlock in codegen/stage.hpp. Its last field says whether the weights are packed.
%Block = type { %Pass, [7 x %Matrix], i64 }
@a_argument = internal constant i64 0
@a_scales_argument = internal constant i64 1
@b_argument = internal constant i64 2
@b_scales_argument = internal constant i64 3
@out_argument = internal constant i64 4
@bias_argument = internal constant i64 5
@alpha_argument = internal constant i64 6

%WeightPanel = type { [16 x %Chunk], %WeightScales }

; The panel of the tile at `row` of this pass. A task reads its panels in the order of memory.
define internal ptr @activation_panel(ptr %block, i64 %row, i64 %col) {
  %k = load i64, ptr @k
  %chunk = load i64, ptr @chunk
  %task_rows = load i64, ptr @task_rows
  %tile_rows = load i64, ptr @tile_rows
  %chunks = call i64 @ceil_div(i64 %k, i64 %chunk)
  %tiles_a_task = udiv i64 %task_rows, %tile_rows
  %down = udiv i64 %row, %task_rows
  %row_in_task = urem i64 %row, %task_rows
  %tile = udiv i64 %row_in_task, %tile_rows
  %earlier_tasks = mul i64 %down, %chunks
  %earlier_here = udiv i64 %col, %chunk
  %earlier_chunks = add i64 %earlier_tasks, %earlier_here
  %first = mul i64 %earlier_chunks, %tiles_a_task
  %index = add i64 %first, %tile
  %scratch = call ptr @scratch(ptr %block)
  %panel = getelementptr %ActivationPanel, ptr %scratch, i64 %index
  ret ptr %panel
}

define void @prepare(ptr %block, i64 %task) {
  call void @in_ieee_mode(ptr @prepare.task, ptr %block, i64 %task)
  ret void
}

define internal void @prepare.task(ptr noalias %block, i64 %task) noinline {
entry:
  %k = load i64, ptr @k
  %chunk = load i64, ptr @chunk
  %tile_rows = load i64, ptr @tile_rows
  %format = load %Format, ptr @a
  %type = extractvalue %Format %format, 0
  %elements = call %Matrix @argument(ptr %block, ptr @a_argument)
  %scales = call %Matrix @argument(ptr %block, ptr @a_scales_argument)
  %pass_begin = call i64 @pass_begin(ptr %block)
  %pass_rows = call i64 @pass_rows(ptr %block)
  %pass_end = add i64 %pass_begin, %pass_rows
  %last_row = sub i64 %pass_end, 1
  %row = mul i64 %task, %tile_rows
  %first_row = add i64 %pass_begin, %row
  br label %one
one:
  %col = phi i64 [ 0, %entry ], [ %next, %one ]
  %panel = call ptr @activation_panel(ptr %block, i64 %row, i64 %col)
  call void @decode_elements(ptr %type, ptr null, %Matrix %elements, i64 %first_row, i64 %last_row,
                             i64 %tile_rows, i64 %col, ptr %panel)
  call void @decode_scales(%Format %format, %Matrix %scales, i64 %first_row, i64 %last_row,
                           i64 %tile_rows, i64 %col, ptr %panel)
  %next = add nuw i64 %col, %chunk
  %more = icmp ult i64 %next, %k
  br i1 %more, label %one, label %done
done:
  ret void
}

define void @multiply(ptr %block, i64 %task) {
  call void @in_ieee_mode(ptr @multiply.task, ptr %block, i64 %task)
  ret void
}

define internal void @multiply.task(ptr noalias %block, i64 %task) noinline {
entry:
  %totals = alloca %Totals, align 64
  %n = load i64, ptr @n
  %k = load i64, ptr @k
  %chunk = load i64, ptr @chunk
  %task_rows = load i64, ptr @task_rows
  %tile_rows = load i64, ptr @tile_rows
  %lanes = load i64, ptr @lanes
  %tasks_across = call i64 @ceil_div(i64 %n, i64 16)
  %down = udiv i64 %task, %tasks_across
  %across = urem i64 %task, %tasks_across
  %row = mul i64 %down, %task_rows
  %first_weight = shl i64 %across, 4
  %pass_rows = call i64 @pass_rows(ptr %block)
  %rows = call i64 @piece(i64 %pass_rows, i64 %row, i64 %task_rows, i1 false)
  %padded_rows = call i64 @round_up(i64 %rows, i64 %tile_rows)
  %pieces_a_row = shl i64 %lanes, 1
  %pieces = mul i64 %padded_rows, %pieces_a_row
  call void @copy_items(ptr %totals, i64 32, ptr @zeros, i64 0, i64 32, i64 %pieces)
  br label %one
one:
  %col = phi i64 [ 0, %entry ], [ %next, %one ]
  %activations = call ptr @activation_panel(ptr %block, i64 %row, i64 %col)
  call void @add_chunk(ptr %block, ptr %activations, i64 %rows, i64 %first_weight, i64 %col,
                       ptr %totals)
  %next = add nuw i64 %col, %chunk
  %more = icmp ult i64 %next, %k
  br i1 %more, label %one, label %done
done:
  call void @write_outputs(ptr %block, ptr %totals, i64 %row, i64 %rows, i64 %first_weight)
  ret void
}

; A view of the chunk at `col` of 16 rows of weights. Packed ones go through `codes`.
define internal %Matrix @weight_rows(ptr %block, i64 %first_row, i64 %col, ptr %codes) {
  %n = load i64, ptr @n
  %last_row = sub i64 %n, 1
  %format = load %Format, ptr @b
  %type = extractvalue %Format %format, 0
  %stored = call %Matrix @argument(ptr %block, ptr @b_argument)
  %packed_field = getelementptr %Block, ptr %block, i64 0, i32 2
  %packed = load i64, ptr %packed_field
  %is_packed = icmp ne i64 %packed, 0
  br i1 %is_packed, label %unpack, label %in_place

in_place:
  call void @prefetch_rows(ptr %type, %Matrix %stored, i64 %first_row, i64 %col)
  ret %Matrix %stored

; The rows come to the stack, and are given the view that would put them there.
unpack:
  %strips = extractvalue %Matrix %stored, 0
  %chunk = load i64, ptr @chunk
  %last_eight = and i64 %last_row, -8
  %next_eight = add i64 %first_row, 8
  %second_row = call i64 @llvm.umin(i64 %next_eight, i64 %last_eight)
  %second_codes = getelementptr [8 x i8], ptr %codes, i64 %chunk
  call void @unpack_rows(ptr %type, ptr %strips, i64 %first_row, i64 %col, ptr %codes)
  call void @unpack_rows(ptr %type, ptr %strips, i64 %second_row, i64 %col, ptr %second_codes)
  %rows_before = mul i64 %first_row, %chunk
  %bytes_before = call i64 @bytes(ptr %type, i64 %col)
  %before = add i64 %rows_before, %bytes_before
  %back = sub i64 0, %before
  %origin = getelementptr i8, ptr %codes, i64 %back
  %view.0 = insertvalue %Matrix { ptr poison, i64 poison, i64 1 }, ptr %origin, 0
  %view = insertvalue %Matrix %view.0, i64 %chunk, 1
  ret %Matrix %view
}

; Adds the chunk at `col` to a task's totals.
define internal void @add_chunk(ptr %block, ptr %activations, i64 %rows, i64 %first_row, i64 %col,
                                ptr %totals) {
  %codes = alloca %WeightCodes, align 64
  %panel = alloca %WeightPanel, align 64
  %n = load i64, ptr @n
  %last_row = sub i64 %n, 1
  %format = load %Format, ptr @b
  %type = extractvalue %Format %format, 0
  %scales = call %Matrix @argument(ptr %block, ptr @b_scales_argument)
  call void @decode_scales(%Format %format, %Matrix %scales, i64 %first_row, i64 %last_row, i64 16,
                           i64 %col, ptr %panel)
  %elements = call %Matrix @weight_rows(ptr %block, i64 %first_row, i64 %col, ptr %codes)
  %is_one_row = load i1, ptr @is_one_row
  br i1 %is_one_row, label %one_row, label %tiles
one_row:
  %a_scales = getelementptr %Chunk, ptr %activations, i64 1
  %b_scales = getelementptr %WeightPanel, ptr %panel, i64 0, i32 1
  %operands.0 = insertvalue %Operands poison, ptr %activations, 0
  %operands.1 = insertvalue %Operands %operands.0, ptr %a_scales, 1
  %operands.3 = insertvalue %Operands %operands.1, ptr %b_scales, 3
  %operands = insertvalue %Operands %operands.3, ptr %totals, 4
  call void @multiply_rows(%Operands %operands, ptr %type, %Matrix %elements, i64 %first_row,
                           i64 %last_row, i64 %col)
  ret void
tiles:
  %quick = load ptr, ptr @quick_codes
  call void @decode_elements(ptr %type, ptr %quick, %Matrix %elements, i64 %first_row,
                             i64 %last_row, i64 16, i64 %col, ptr %panel)
  %count = call i64 @chunk_length(i64 %col)
  call void @multiply_chunk(ptr %activations, ptr %panel, ptr %totals, i64 %rows, i64 %count)
  ret void
}

define internal void @multiply_chunk(ptr noalias %activations, ptr noalias %weights,
                                     ptr noalias %totals, i64 %rows, i64 %count) {
entry:
  %tile_rows = load i64, ptr @tile_rows
  %tile_cols = load i64, ptr @tile_cols
  %granules = call i64 @granules_a_chunk()
  %weight_scales = getelementptr %WeightPanel, ptr %weights, i64 0, i32 1
  br label %band
band:
  %row = phi i64 [ 0, %entry ], [ %next_row, %band_done ]
  %panel = phi ptr [ %activations, %entry ], [ %next_panel, %band_done ]
  %a_scales = getelementptr %Chunk, ptr %panel, i64 %tile_rows
  %operands.0 = insertvalue %Operands poison, ptr %panel, 0
  %operands.1 = insertvalue %Operands %operands.0, ptr %a_scales, 1
  br label %tile
tile:
  %col = phi i64 [ 0, %band ], [ %next_col, %tile ]
  %b = getelementptr %Chunk, ptr %weights, i64 %col
  %first_scale = mul i64 %col, %granules
  %b_scales = getelementptr float, ptr %weight_scales, i64 %first_scale
  %tile_totals = getelementptr [16 x %Lanes], ptr %totals, i64 %row, i64 %col
  %operands.2 = insertvalue %Operands %operands.1, ptr %b, 2
  %operands.3 = insertvalue %Operands %operands.2, ptr %b_scales, 3
  %operands.4 = insertvalue %Operands %operands.3, ptr %tile_totals, 4
  call void @multiply_tile(%Operands %operands.4, i64 %count)
  %next_col = add nuw i64 %col, %tile_cols
  %more_cols = icmp ult i64 %next_col, 16
  br i1 %more_cols, label %tile, label %band_done
band_done:
  %next_panel = getelementptr %ActivationPanel, ptr %panel, i64 1
  %next_row = add nuw i64 %row, %tile_rows
  %more_rows = icmp ult i64 %next_row, %rows
  br i1 %more_rows, label %band, label %done
done:
  ret void
}

; The values of alpha or of the bias for `cols` outputs.
define internal %Unit @column_values(ptr %block, ptr %which, ptr %type, i64 %col, i64 %cols) {
  %buffer = alloca [2 x %Unit], align 64
  %vector = call %Matrix @argument(ptr %block, ptr %which)
  call void @buffer_span(ptr %type, %Matrix %vector, i64 0, i64 %col, i64 %cols, ptr %buffer)
  %values = call %Unit @decode(ptr %type, ptr %buffer)
  ret %Unit %values
}

define internal void @write_outputs(ptr %block, ptr %totals, i64 %row, i64 %rows, i64 %col) {
entry:
  %sums = alloca %Unit, align 64
  %encoded = alloca %Unit, align 64
  store %Unit zeroinitializer, ptr %sums
  %n = load i64, ptr @n
  %cols = call i64 @piece(i64 %n, i64 %col, i64 16, i1 false)
  %out_type = load ptr, ptr @out
  %out = call %Matrix @argument(ptr %block, ptr @out_argument)
  %pass_begin = call i64 @pass_begin(ptr %block)
  %first_row = add i64 %pass_begin, %row
  %alpha = call %Unit @column_values(ptr %block, ptr @alpha_argument, ptr @f32, i64 %col, i64 %cols)
  %bias_type = load ptr, ptr @bias
  %has_bias = icmp ne ptr %bias_type, null
  br i1 %has_bias, label %biased, label %lines
biased:
  %given = call %Unit @column_values(ptr %block, ptr @bias_argument, ptr %bias_type, i64 %col,
                                     i64 %cols)
  br label %lines
lines:  ; Adding -0 changes nothing.
  %bias = phi %Unit [ splat (float -0.0), %entry ], [ %given, %biased ]
  br label %line
line:
  %down = phi i64 [ 0, %lines ], [ %next_down, %line_done ]
  br label %one
one:
  %across = phi i64 [ 0, %line ], [ %next_across, %one ]
  %from = getelementptr [16 x %Lanes], ptr %totals, i64 %down, i64 %across
  %total = load %Lanes, ptr %from
  %sum = call reassoc float @llvm.vector.reduce.fadd(float -0.0, %Lanes %total)
  %to = getelementptr float, ptr %sums, i64 %across
  store float %sum, ptr %to
  %next_across = add nuw i64 %across, 1
  %more_across = icmp ult i64 %next_across, 16
  br i1 %more_across, label %one, label %line_done
line_done:
  %products = call %Unit @decode(ptr @f32, ptr %sums)
  %scaled = fmul %Unit %products, %alpha
  %outputs = fadd %Unit %scaled, %bias
  call void @encode(ptr %out_type, ptr %encoded, %Unit %outputs, i1 true)
  %out_row = add i64 %first_row, %down
  call void @commit(ptr %out_type, %Matrix %out, i64 %out_row, i64 %col, i64 %cols, ptr %encoded)
  %next_down = add nuw i64 %down, 1
  %more_down = icmp ult i64 %next_down, %rows
  br i1 %more_down, label %line, label %done
done:
  ret void
}
