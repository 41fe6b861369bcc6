; Dequantize: for each tile, which is one row high, decode its scales and then its elements.
;
; A quick loop folds the decoder's gain into the scales, and knows nothing of NaN. A span that has a
; NaN, or a scale too large for that, is done again by a careful loop.
;
; Besides those of tiles.ll, the module's constants give @is_exact_in_bf16 and @stream_from_rows.
; An output of that many rows would not stay in the cache, so it is written around it, which saves
; reading it first.

%Factors = type {
  %PerBlock,  ; 0 the scales
  %PerBlock,  ; 1 the same times the gain
  i1          ; 2 whether all of those are finite
}

define void @dequantize(ptr %block, i64 %task) {
  call void @in_ieee_mode(ptr @dequantize.task, ptr %block, i64 %task)
  ret void
}

define internal void @dequantize.task(ptr noalias %block, i64 %task) noinline {
  call void @each_tile(ptr @dequantize_tile, ptr %block, i64 %task)
  call void @finish_streaming()
  ret void
}

define internal void @dequantize_tile(%Tile %tile) {
entry:
  %scales = alloca %PerBlock, align 64
  %factors = alloca %Factors, align 64
  %block = extractvalue %Tile %tile, 0
  %blocks = call i64 @blocks_in(%Tile %tile)
  %format = load %Format, ptr @format
  %scale_type = extractvalue %Format %format, 1
  %table = load ptr, ptr @codes
  %codes = load %Codes, ptr %table
  %gain = extractvalue %Codes %codes, 1
  %gains = call %Unit @splat(float %gain)
  call void @move_tile_scales(%Tile %tile, ptr %scales, i1 false)
  call void @pad(ptr %scale_type, ptr %scales, i64 %blocks)
  br label %unit
unit:
  %at = phi i64 [ 0, %entry ], [ %next, %unit ]
  %highest = phi %Words [ zeroinitializer, %entry ], [ %raised, %unit ]
  %from = call ptr @at(ptr %scale_type, ptr %scales, i64 %at)
  %scale = call %Unit @decode_in_order(ptr %scale_type, ptr %from)
  %factor = call %Unit @with_global_scale(ptr %block, %Unit %scale)
  %gained = fmul %Unit %factor, %gains
  %to = getelementptr %Factors, ptr %factors, i64 0, i32 0, i64 %at
  %gained_to = getelementptr %Factors, ptr %factors, i64 0, i32 1, i64 %at
  store %Unit %factor, ptr %to, align 32
  store %Unit %gained, ptr %gained_to, align 32
  %bits = bitcast %Unit %gained to %Words
  %exponent = and %Words %bits, splat (i32 u0x7F800000)
  %raised = call %Words @llvm.smax(%Words %highest, %Words %exponent)
  %next = add nuw i64 %at, 32
  %more = icmp ult i64 %next, %blocks
  br i1 %more, label %unit, label %done
done:
  %top = call i32 @llvm.vector.reduce.smax(%Words %raised)
  %is_finite = icmp slt i32 %top, u0x7F800000
  %finite_field = getelementptr %Factors, ptr %factors, i64 0, i32 2
  store i1 %is_finite, ptr %finite_field
  call void @each_span(ptr @dequantize_span, %Tile %tile, ptr %factors)
  ret void
}

define internal %Unit @with_global_scale(ptr %block, %Unit %scales) {
  %is_nvfp4 = call i1 @is_nvfp4()
  br i1 %is_nvfp4, label %given, label %none
given:
  %from = call ptr @global_scale_address(ptr %block)
  %global = load float, ptr %from, align 1
  %globals = call %Unit @splat(float %global)
  ; The last field of CastBlock.
  %field = getelementptr { %Pass, [4 x %Matrix], i64 }, ptr %block, i64 0, i32 2
  %flag = load i64, ptr %field
  %divides = icmp ne i64 %flag, 0
  br i1 %divides, label %divide, label %multiply
divide:
  %quotients = fdiv %Unit %scales, %globals
  ; This keeps LLVM from dividing on both paths.
  fence syncscope("singlethread") release
  ret %Unit %quotients
multiply:
  %products = fmul %Unit %scales, %globals
  ret %Unit %products
none:
  ret %Unit %scales
}

define internal void @dequantize_span(ptr %block, i64 %row, i64 %col, i64 %count, i1 %is_first,
                                      ptr %factors) {
  %code_buffer = alloca %CodeSpan, align 64
  %plain_buffer = alloca %PlainSpan, align 64
  %plain_type = load ptr, ptr @plain
  %format = load %Format, ptr @format
  %code_type = extractvalue %Format %format, 0
  %plain = call %Matrix @argument(ptr %block, ptr @plain_argument)
  %codes = call %Matrix @argument(ptr %block, ptr @codes_argument)
  %from = call ptr @readable(ptr %code_type, %Matrix %codes, i64 %row, i64 %col, i64 %count,
                             ptr %code_buffer)
  %to = call ptr @writable(ptr %plain_type, %Matrix %plain, i64 %row, i64 %col, i64 %count,
                           ptr %plain_buffer)

  %m = call i64 @pass_rows(ptr %block)
  %least_rows = load i64, ptr @stream_from_rows
  %is_large = icmp uge i64 %m, %least_rows
  %is_direct = call i1 @is_whole_units(ptr %plain_type, %Matrix %plain, i64 %count)
  %to_address = ptrtoint ptr %to to i64
  %is_aligned = call i1 @divides(i64 16, i64 %to_address)
  %can_stream = and i1 %is_direct, %is_aligned
  %streams = and i1 %is_large, %can_stream
  %saw_nan = call i1 @dequantize_quickly(ptr %from, ptr %to, i64 %count, ptr %factors, i1 %streams)
  %finite_field = getelementptr %Factors, ptr %factors, i64 0, i32 2
  %is_finite = load i1, ptr %finite_field
  %is_right = select i1 %saw_nan, i1 false, i1 %is_finite
  br i1 %is_right, label %done, label %again
again:
  call void @dequantize_carefully(ptr %from, ptr %to, i64 %count, ptr %factors)
  br label %done
done:
  call void @commit(ptr %plain_type, %Matrix %plain, i64 %row, i64 %col, i64 %count,
                    ptr %plain_buffer)
  ret void
}

; Returns whether any code was a NaN.
define internal i1 @dequantize_quickly(ptr %from, ptr %to, i64 %count, ptr %factors, i1 %streams) {
entry:
  %encoded = alloca <32 x %Bits>
  %plain_type = load ptr, ptr @plain
  %format = load %Format, ptr @format
  %code_type = extractvalue %Format %format, 0
  %table = load ptr, ptr @codes
  %codes = load %Codes, ptr %table
  %decode = extractvalue %Codes %codes, 0
  %gained = getelementptr %Factors, ptr %factors, i64 0, i32 1
  br label %unit
unit:
  %at = phi i64 [ 0, %entry ], [ %next, %stored ]
  %so_far = phi %Bytes [ zeroinitializer, %entry ], [ %watched, %stored ]
  %source = call ptr @at(ptr %code_type, ptr %from, i64 %at)
  %target = call ptr @at(ptr %plain_type, ptr %to, i64 %at)
  %ahead = getelementptr i8, ptr %source, i64 2048
  call void @llvm.prefetch(ptr %ahead, i32 0, i32 3, i32 1)
  %watched = call %Bytes @watch_for_nan(ptr %code_type, ptr %source, %Bytes %so_far)
  %elements = call %Unit %decode(ptr %source)
  %factor = call %Unit @spread(ptr %gained, i64 %at)
  %values = fmul %Unit %elements, %factor
  call void @encode_numbers(ptr %encoded, %Unit %values)
  %bits = load <32 x %Bits>, ptr %encoded
  br i1 %streams, label %streamed, label %cached
streamed:
  store <32 x %Bits> %bits, ptr %target, align 16, !nontemporal !{i32 1}
  br label %stored
cached:
  store <32 x %Bits> %bits, ptr %target, align 1
  ; This keeps LLVM from merging the two stores into an ordinary one.
  fence syncscope("singlethread") release
  br label %stored
stored:
  %next = add nuw i64 %at, 32
  %more = icmp ult i64 %next, %count
  br i1 %more, label %unit, label %done
done:
  %saw_nan = call i1 @saw_nan(%Bytes %watched)
  ret i1 %saw_nan
}

; E2M1 times a power of two is exact in bf16, even as a subnormal.
define internal void @encode_numbers(ptr %to, %Unit %values) {
  %plain_type = load ptr, ptr @plain
  %is_exact = load i1, ptr @is_exact_in_bf16
  br i1 %is_exact, label %cut, label %round
cut:
  %bits = bitcast %Unit %values to %Words
  %halves = call %Halves @high_halves(%Words %bits)
  store %Halves %halves, ptr %to
  ret void
round:
  call void @encode(ptr %plain_type, ptr %to, %Unit %values, i1 false)
  ret void
}

define internal void @dequantize_carefully(ptr %from, ptr %to, i64 %count, ptr %factors) {
entry:
  %plain_type = load ptr, ptr @plain
  %format = load %Format, ptr @format
  %code_type = extractvalue %Format %format, 0
  br label %unit
unit:
  %at = phi i64 [ 0, %entry ], [ %next, %unit ]
  %source = call ptr @at(ptr %code_type, ptr %from, i64 %at)
  %target = call ptr @at(ptr %plain_type, ptr %to, i64 %at)
  %elements = call %Unit @decode(ptr %code_type, ptr %source)
  %factor = call %Unit @spread(ptr %factors, i64 %at)
  %values = fmul %Unit %elements, %factor
  call void @encode(ptr %plain_type, ptr %target, %Unit %values, i1 true)
  %next = add nuw i64 %at, 32
  %more = icmp ult i64 %next, %count
  br i1 %more, label %unit, label %done
done:
  ret void
}
