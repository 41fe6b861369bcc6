; Quantize: for each tile, find its blocks' peaks, choose their scales, and encode the elements,
; which are then still in the cache.
;
; Besides those of tiles.ll, the module's constants give @rule, and @is_one_block: whether the
; whole tensor has one scale, so that its peak comes from `@survey`.

define void @clear(ptr noalias %block, i64 %task) {
  %format = load %Format, ptr @format
  %scales = call %Matrix @argument(ptr %block, ptr @scales_argument)
  %m = call i64 @pass_rows(ptr %block)
  call void @clear_padding(%Format %format, %Matrix %scales, i64 %m)
  ret void
}

define void @begin_survey(ptr noalias %block, i64 %task) {
  %shared = call ptr @scratch(ptr %block)
  store i32 0, ptr %shared
  ret void
}

define void @choose_global_scale(ptr %block, i64 %task) {
  call void @in_ieee_mode(ptr @choose_global_scale.task, ptr %block, i64 %task)
  ret void
}

define internal void @choose_global_scale.task(ptr noalias %block, i64 %task) noinline {
  %peaks = alloca %Unit, align 64
  call void @surveyed_peak(ptr %block, ptr %peaks)
  %type = load ptr, ptr @plain
  %decoded = call %Unit @decode(ptr %type, ptr %peaks)
  %peak = extractelement %Unit %decoded, i64 0
  %scale = call float @global_rule(float %peak)
  %to = call ptr @global_scale_address(ptr %block)
  store float %scale, ptr %to, align 1
  ret void
}

define void @quantize(ptr %block, i64 %task) {
  call void @in_ieee_mode(ptr @quantize.task, ptr %block, i64 %task)
  ret void
}

define internal void @quantize.task(ptr noalias %block, i64 %task) noinline {
  call void @each_tile(ptr @quantize_tile, ptr %block, i64 %task)
  ret void
}

define internal void @quantize_tile(%Tile %tile) {
  %peaks = alloca %PerBlock, align 64
  %scales = alloca %PerBlock, align 64
  %factors = alloca %PerBlock, align 64
  %block = extractvalue %Tile %tile, 0
  %is_one_block = load i1, ptr @is_one_block
  br i1 %is_one_block, label %surveyed, label %measure
surveyed:
  call void @surveyed_peak(ptr %block, ptr %peaks)
  br label %encode
measure:
  call void @measure_tile(%Tile %tile, ptr %peaks)
  br label %encode
encode:
  %is_finite = call i1 @choose_scales(%Tile %tile, ptr %peaks, ptr %scales, ptr %factors)
  call void @each_span(ptr @encode_span, %Tile %tile, ptr %factors)
  br i1 %is_finite, label %encoded, label %spoil
spoil:
  call void @spoil_blocks(%Tile %tile, ptr %peaks, ptr %scales)
  br label %encoded
encoded:
  %row = extractvalue %Tile %tile, 1
  %col = extractvalue %Tile %tile, 3
  %corner = or i64 %row, %col
  %is_later = icmp ne i64 %corner, 0
  %is_written = and i1 %is_one_block, %is_later
  br i1 %is_written, label %done, label %write
write:
  call void @move_tile_scales(%Tile %tile, ptr %scales, i1 true)
  br label %done
done:
  ret void
}

define internal float @global_scale(ptr %block) {
  %is_nvfp4 = call i1 @is_nvfp4()
  br i1 %is_nvfp4, label %given, label %none
given:
  %from = call ptr @global_scale_address(ptr %block)
  %scale = load float, ptr %from, align 1
  ret float %scale
none:
  ret float 1.0
}

; FP8 may be given a static scale, which replaces those that its rule chose.
define internal %Unit @static_scale_or(ptr %block, %Unit %by_rule) {
  %has_float_scales = call i1 @divides_by_scale()
  %from = call ptr @global_scale_address(ptr %block)
  %is_given = icmp ne ptr %from, null
  %is_static = and i1 %has_float_scales, %is_given
  br i1 %is_static, label %static, label %dynamic
static:
  %scale = load float, ptr %from, align 1
  %scales = call %Unit @splat(float %scale)
  ret %Unit %scales
dynamic:
  ret %Unit %by_rule
}

; Writes each block's encoded scale and its factor. Returns whether every peak is finite.
define internal i1 @choose_scales(%Tile %tile, ptr %peaks, ptr %scales, ptr %factors) {
entry:
  %block = extractvalue %Tile %tile, 0
  %blocks = call i64 @blocks_in(%Tile %tile)
  %plain = load ptr, ptr @plain
  %format = load %Format, ptr @format
  %scale_type = extractvalue %Format %format, 1
  %rule = load ptr, ptr @rule
  %global_scale = call float @global_scale(ptr %block)
  br label %unit
unit:
  %at = phi i64 [ 0, %entry ], [ %next, %unit ]
  %highest = phi %Run [ zeroinitializer, %entry ], [ %raised, %unit ]
  %from = call ptr @at(ptr %plain, ptr %peaks, i64 %at)
  %raised = call %Run @run_maxima(%Run %highest, ptr %from, i64 32, i1 false, i1 false)
  %peak = call %Unit @decode(ptr %plain, ptr %from)
  %by_rule = call %Unit %rule(%Unit %peak, float %global_scale)
  %wanted = call %Unit @static_scale_or(ptr %block, %Unit %by_rule)
  %encoded = call ptr @at(ptr %scale_type, ptr %scales, i64 %at)
  call void @encode(ptr %scale_type, ptr %encoded, %Unit %wanted, i1 false)
  %scale = call %Unit @decode(ptr %scale_type, ptr %encoded)
  %factor = call %Unit @factors_of(%Unit %scale, float %global_scale)
  %to = getelementptr float, ptr %factors, i64 %at
  call void @encode(ptr @f32, ptr %to, %Unit %factor, i1 false)
  %next = add nuw i64 %at, 32
  %more = icmp ult i64 %next, %blocks
  br i1 %more, label %unit, label %done
done:
  %are_finite = call <16 x i1> @are_finite(%Run %raised)
  %is_finite = call i1 @llvm.vector.reduce.and(<16 x i1> %are_finite)
  ret i1 %is_finite
}

define internal void @encode_span(ptr %block, i64 %row, i64 %col, i64 %count, i1 %is_first,
                                  ptr %factors) {
entry:
  %plain_buffer = alloca %PlainSpan, align 64
  %code_buffer = alloca %CodeSpan, align 64
  %plain_type = load ptr, ptr @plain
  %format = load %Format, ptr @format
  %code_type = extractvalue %Format %format, 0
  %plain = call %Matrix @argument(ptr %block, ptr @plain_argument)
  %codes = call %Matrix @argument(ptr %block, ptr @codes_argument)
  %from = call ptr @readable(ptr %plain_type, %Matrix %plain, i64 %row, i64 %col, i64 %count,
                             ptr %plain_buffer)
  %to = call ptr @writable(ptr %code_type, %Matrix %codes, i64 %row, i64 %col, i64 %count,
                           ptr %code_buffer)
  br label %unit
unit:
  %at = phi i64 [ 0, %entry ], [ %next, %unit ]
  %source = call ptr @at(ptr %plain_type, ptr %from, i64 %at)
  %target = call ptr @at(ptr %code_type, ptr %to, i64 %at)
  call void @prefetch_next_tile(ptr %plain_type, ptr %source)
  call void @prefetch_next_tile(ptr %code_type, ptr %target)
  %factor = call %Unit @spread(ptr %factors, i64 %at)
  call void @encode_unit(ptr %source, ptr %target, %Unit %factor)
  %next = add nuw i64 %at, 32
  %more = icmp ult i64 %next, %count
  br i1 %more, label %unit, label %done
done:
  call void @commit(ptr %code_type, %Matrix %codes, i64 %row, i64 %col, i64 %count,
                    ptr %code_buffer)
  ret void
}

; Factors are not negative, so signs go round the arithmetic, in the input's narrow lanes.
define internal void @encode_unit(ptr %from, ptr %to, %Unit %factor) {
  %unsigned = alloca <32 x %Bits>
  %bits = load <32 x %Bits>, ptr %from, align 1
  %is_negative = icmp slt <32 x %Bits> %bits, zeroinitializer
  %signs = sext %Mask %is_negative to %Bytes
  %all_but_sign = lshr <32 x %Bits> splat (%Bits -1), splat (%Bits 1)
  %magnitude_bits = and <32 x %Bits> %bits, %all_but_sign
  store <32 x %Bits> %magnitude_bits, ptr %unsigned
  %plain = load ptr, ptr @plain
  %magnitudes = call %Unit @decode(ptr %plain, ptr %unsigned)

  %divides = call i1 @divides_by_scale()
  %quotient = fdiv %Unit %magnitudes, %factor
  %product = fmul %Unit %magnitudes, %factor
  %scaled = select i1 %divides, %Unit %quotient, %Unit %product
  %table = load ptr, ptr @codes
  %codes = load %Codes, ptr %table
  %encode = extractvalue %Codes %codes, 2
  call void %encode(ptr %to, %Unit %scaled, %Bytes %signs)
  ret void
}

; Measuring would wait for memory while encoding leaves it idle, so encoding fetches for both.
define internal void @prefetch_next_tile(ptr %type, ptr %unit) {
  %tile_cols = load i64, ptr @tile_cols
  %ahead = call ptr @at(ptr %type, ptr %unit, i64 %tile_cols)
  call void @llvm.prefetch(ptr %ahead, i32 0, i32 2, i32 1)
  %has_two_lines = icmp eq ptr %type, @f32
  br i1 %has_two_lines, label %second, label %done
second:
  %line = getelementptr i8, ptr %ahead, i64 64
  call void @llvm.prefetch(ptr %line, i32 0, i32 2, i32 1)
  br label %done
done:
  ret void
}

; Gives a NaN scale and zero codes to each block whose peak is not finite.
define internal void @spoil_blocks(%Tile %tile, ptr %peaks, ptr %scales) {
entry:
  %block = extractvalue %Tile %tile, 0
  %first_row = extractvalue %Tile %tile, 1
  %rows = extractvalue %Tile %tile, 2
  %first_col = extractvalue %Tile %tile, 3
  %cols = extractvalue %Tile %tile, 4
  %blocks = call i64 @blocks_in(%Tile %tile)
  %format = load %Format, ptr @format
  %code_type = extractvalue %Format %format, 0
  %scale_type = extractvalue %Format %format, 1
  %block_cols = extractvalue %Format %format, 3
  %scale_bytes = call i64 @item_bytes(ptr %scale_type)
  %nan = getelementptr %Type, ptr %scale_type, i64 0, i32 3
  %codes = call %Matrix @argument(ptr %block, ptr @codes_argument)
  %col_stride = extractvalue %Matrix %codes, 2
  br label %one
one:
  %index = phi i64 [ 0, %entry ], [ %next, %one_done ]
  %peak = call %Run @magnitudes(ptr %peaks, i64 %index)
  %are_finite = call <16 x i1> @are_finite(%Run %peak)
  %is_finite = extractelement <16 x i1> %are_finite, i64 0
  br i1 %is_finite, label %one_done, label %spoil
spoil:
  %scale = call ptr @at(ptr %scale_type, ptr %scales, i64 %index)
  call void @llvm.memcpy(ptr %scale, ptr %nan, i64 %scale_bytes, i1 false)
  %at = mul i64 %index, %block_cols
  %col = add i64 %first_col, %at
  %width = call i64 @piece(i64 %cols, i64 %at, i64 %block_cols, i1 false)
  %items = call i64 @items(ptr %code_type, i64 %width)
  br label %line
line:
  %down = phi i64 [ 0, %spoil ], [ %next_down, %line ]
  %row = add i64 %first_row, %down
  %to = call ptr @address(ptr %code_type, %Matrix %codes, i64 %row, i64 %col)
  call void @copy_items(ptr %to, i64 %col_stride, ptr @zeros, i64 0, i64 1, i64 %items)
  %next_down = add nuw i64 %down, 1
  %more_down = icmp ult i64 %next_down, %rows
  br i1 %more_down, label %line, label %one_done
one_done:
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, %blocks
  br i1 %more, label %one, label %done
done:
  ret void
}
