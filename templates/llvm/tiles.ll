; How quantize and dequantize walk a matrix. A task is a rectangle of *tiles*. A tile is as wide as
; a whole number of blocks: up to 256 that make one span, or a single one of any width.
;
; The module's constants give @k, @format, @codes (its %Codes), @plain (the unquantized %Type, whose
; bits are %Bits), @task_rows, @task_cols, @tile_rows and @tile_cols. kSpan and kMostBlocks
; in codegen/llvm/cast_planner.cpp agree with the sizes here.

@span = internal constant i64 4096
%PlainSpan = type [4128 x %Bits]
%CodeSpan = type [4128 x i8]
%PerBlock = type [288 x float]

; The matrices of CastBlock in codegen/stage.hpp.
@plain_argument = internal constant i64 0
@codes_argument = internal constant i64 1
@scales_argument = internal constant i64 2
@global_scale_argument = internal constant i64 3

; The argument block, the first row, the rows, the first column and the columns.
%Tile = type { ptr, i64, i64, i64, i64 }

define internal i64 @block_cols() {
  %format = load %Format, ptr @format
  %block_cols = extractvalue %Format %format, 3
  ret i64 %block_cols
}

define internal i1 @has_one_block_a_tile() {
  %tile_cols = load i64, ptr @tile_cols
  %block_cols = call i64 @block_cols()
  %is_one = icmp ule i64 %tile_cols, %block_cols
  ret i1 %is_one
}

define internal i64 @blocks_in(%Tile %tile) {
  %cols = extractvalue %Tile %tile, 4
  %block_cols = call i64 @block_cols()
  %blocks = call i64 @ceil_div(i64 %cols, i64 %block_cols)
  %is_one = call i1 @has_one_block_a_tile()
  %count = select i1 %is_one, i64 1, i64 %blocks
  ret i64 %count
}

; Only NVFP4 has a global scale.
define internal i1 @is_nvfp4() {
  %format = load %Format, ptr @format
  %scale_type = extractvalue %Format %format, 1
  %is_nvfp4 = icmp eq ptr %scale_type, @e4m3
  ret i1 %is_nvfp4
}

define internal ptr @global_scale_address(ptr %block) {
  %argument = call %Matrix @argument(ptr %block, ptr @global_scale_argument)
  %address = extractvalue %Matrix %argument, 0
  ret ptr %address
}

; Calls `void body(%Tile)` for each tile of a task.
define internal void @each_tile(ptr %body, ptr %block, i64 %task) {
entry:
  %k = load i64, ptr @k
  %task_rows = load i64, ptr @task_rows
  %task_cols = load i64, ptr @task_cols
  %tile_rows = load i64, ptr @tile_rows
  %tile_cols = load i64, ptr @tile_cols
  %m = call i64 @pass_rows(ptr %block)
  %tasks_across = call i64 @ceil_div(i64 %k, i64 %task_cols)
  %down = udiv i64 %task, %tasks_across
  %across = urem i64 %task, %tasks_across
  %first_row = mul i64 %down, %task_rows
  %first_col = mul i64 %across, %task_cols
  %row_limit = add i64 %first_row, %task_rows
  %col_limit = add i64 %first_col, %task_cols
  %row_end = call i64 @llvm.umin(i64 %row_limit, i64 %m)
  %col_end = call i64 @llvm.umin(i64 %col_limit, i64 %k)
  %is_flat = icmp eq i64 %tile_rows, 1
  %is_even = call i1 @divides(i64 %tile_cols, i64 %k)
  br label %band
band:
  %row = phi i64 [ %first_row, %entry ], [ %next_row, %band_done ]
  %rows = call i64 @piece(i64 %m, i64 %row, i64 %tile_rows, i1 %is_flat)
  br label %tile
tile:
  %col = phi i64 [ %first_col, %band ], [ %next_col, %tile ]
  %cols = call i64 @piece(i64 %k, i64 %col, i64 %tile_cols, i1 %is_even)
  %tile.0 = insertvalue %Tile poison, ptr %block, 0
  %tile.1 = insertvalue %Tile %tile.0, i64 %row, 1
  %tile.2 = insertvalue %Tile %tile.1, i64 %rows, 2
  %tile.3 = insertvalue %Tile %tile.2, i64 %col, 3
  %tile.4 = insertvalue %Tile %tile.3, i64 %cols, 4
  call void %body(%Tile %tile.4)
  %next_col = add nuw i64 %col, %tile_cols
  %more_cols = icmp ult i64 %next_col, %col_end
  br i1 %more_cols, label %tile, label %band_done
band_done:
  %next_row = add nuw i64 %row, %tile_rows
  %more_rows = icmp ult i64 %next_row, %row_end
  br i1 %more_rows, label %band, label %done
done:
  ret void
}

; Calls `void body(ptr block, i64 row, i64 col, i64 count, i1 is_first, ptr data)` for each span of
; a tile.
define internal void @each_span(ptr %body, %Tile %tile, ptr %data) {
entry:
  %block = extractvalue %Tile %tile, 0
  %first_row = extractvalue %Tile %tile, 1
  %rows = extractvalue %Tile %tile, 2
  %first_col = extractvalue %Tile %tile, 3
  %cols = extractvalue %Tile %tile, 4
  %span = load i64, ptr @span
  %tile_rows = load i64, ptr @tile_rows
  %tile_cols = load i64, ptr @tile_cols
  %is_tall = icmp ugt i64 %tile_rows, 1
  %is_wide = icmp ugt i64 %tile_cols, %span
  br label %line
line:
  %down = phi i64 [ 0, %entry ], [ %next_down, %line_done ]
  %row = add i64 %first_row, %down
  br label %one
one:
  %across = phi i64 [ 0, %line ], [ %next_across, %one ]
  %col = add i64 %first_col, %across
  %count = call i64 @piece(i64 %cols, i64 %across, i64 %span, i1 false)
  %progress = or i64 %down, %across
  %is_first = icmp eq i64 %progress, 0
  call void %body(ptr %block, i64 %row, i64 %col, i64 %count, i1 %is_first, ptr %data)
  %next_across = add nuw i64 %across, %span
  %cols_remain = icmp ult i64 %next_across, %cols
  %more_across = and i1 %is_wide, %cols_remain
  br i1 %more_across, label %one, label %line_done
line_done:
  %next_down = add nuw i64 %down, 1
  %rows_remain = icmp ult i64 %next_down, %rows
  %more_down = and i1 %is_tall, %rows_remain
  br i1 %more_down, label %line, label %done
done:
  ret void
}

; Copies a tile's scales from their grid into `buffer`, or if `store`, back.
define internal void @move_tile_scales(%Tile %tile, ptr %buffer, i1 %store) {
  %block = extractvalue %Tile %tile, 0
  %row = extractvalue %Tile %tile, 1
  %col = extractvalue %Tile %tile, 3
  %format = load %Format, ptr @format
  %block_rows = extractvalue %Format %format, 2
  %block_cols = extractvalue %Format %format, 3
  %r = udiv i64 %row, %block_rows
  %c = udiv i64 %col, %block_cols
  %count = call i64 @blocks_in(%Tile %tile)
  %scales = call %Matrix @argument(ptr %block, ptr @scales_argument)
  call void @move_scales(%Format %format, %Matrix %scales, i64 %r, i64 %c, i64 %count, ptr %buffer,
                         i1 %store)
  ret void
}

; The factor of the block that holds element `at` of a span.
define internal float @factor_at(ptr %factors, i64 %at) {
  %block_cols = call i64 @block_cols()
  %is_one = call i1 @has_one_block_a_tile()
  %quotient = udiv i64 %at, %block_cols
  %index = select i1 %is_one, i64 0, i64 %quotient
  %slot = getelementptr float, ptr %factors, i64 %index
  %factor = load float, ptr %slot
  ret float %factor
}

; Whether each aligned run of `width` elements in a span lies in one block.
define internal i1 @blocks_hold_runs_of(i64 %width) {
  %block_cols = call i64 @block_cols()
  %is_one = call i1 @has_one_block_a_tile()
  %divides = call i1 @divides(i64 %width, i64 %block_cols)
  %either = or i1 %is_one, %divides
  ret i1 %either
}

; The factor of each element of the unit at `at`.
define internal %Unit @spread(ptr %factors, i64 %at) {
entry:
  %lanes = alloca %Unit
  %first = call float @factor_at(ptr %factors, i64 %at)
  %firsts = call %Unit @splat(float %first)
  %by_units = call i1 @blocks_hold_runs_of(i64 32)
  br i1 %by_units, label %same, label %differ
same:
  ret %Unit %firsts
differ:
  %by_halves = call i1 @blocks_hold_runs_of(i64 16)
  br i1 %by_halves, label %halves, label %lane
halves:
  %middle = add i64 %at, 16
  %second = call float @factor_at(ptr %factors, i64 %middle)
  %seconds = call %Unit @splat(float %second)
  %elements = call %Words @lane_elements()
  %is_low = icmp ult %Words %elements, splat (i32 16)
  %both = select %Mask %is_low, %Unit %firsts, %Unit %seconds
  ret %Unit %both
lane:
  %index = phi i64 [ 0, %differ ], [ %next, %lane ]
  %element = add i64 %at, %index
  %factor = call float @factor_at(ptr %factors, i64 %element)
  %slot = getelementptr float, ptr %lanes, i64 %index
  store float %factor, ptr %slot
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, 32
  br i1 %more, label %lane, label %done
done:
  %each = call %Unit @decode(ptr @f32, ptr %lanes)
  ret %Unit %each
}
