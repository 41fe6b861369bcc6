; Where scales lie, in each layout. The module's constants give @k.

define internal i64 @scale_cols(%Format %format) {
  %k = load i64, ptr @k
  %block_cols = extractvalue %Format %format, 3
  %cols = call i64 @ceil_div(i64 %k, i64 %block_cols)
  ret i64 %cols
}

; Scale (r, c) of the grid.
define internal ptr @scale_address(%Format %format, %Matrix %scales, i64 %r, i64 %c) {
  %type = extractvalue %Format %format, 1
  %tile_rows = extractvalue %Format %format, 4
  %has_strides = icmp eq i64 %tile_rows, 0
  br i1 %has_strides, label %strided, label %swizzled
strided:
  %by_strides = call ptr @address(ptr %type, %Matrix %scales, i64 %r, i64 %c)
  ret ptr %by_strides

; A tile is 4 columns wide. Its rows are dealt out 32 at a time, so 128 are interleaved four ways,
; and 8 stay in order. A band is a row of tiles.
swizzled:
  %cols = call i64 @scale_cols(%Format %format)
  %padded_cols = call i64 @round_up(i64 %cols, i64 4)
  %ways = call i64 @ceil_div(i64 %tile_rows, i64 32)
  %r_in_tile = urem i64 %r, %tile_rows
  %band_row = sub i64 %r, %r_in_tile
  %band = mul i64 %band_row, %padded_cols
  %turn = and i64 %r_in_tile, 31
  %way = lshr i64 %r_in_tile, 5
  %first_way = mul i64 %turn, %ways
  %slot = add i64 %first_way, %way
  %in_tile = shl i64 %slot, 2
  %row_index = add i64 %band, %in_tile
  %data = extractvalue %Matrix %scales, 0
  %row_start = call ptr @at(ptr %type, ptr %data, i64 %row_index)

  %tile_col = and i64 %c, -4
  %c_in_tile = and i64 %c, 3
  %tile = mul i64 %tile_col, %tile_rows
  %col_index = add i64 %tile, %c_in_tile
  %by_tiles = call ptr @at(ptr %type, ptr %row_start, i64 %col_index)
  ret ptr %by_tiles
}

; Copies `count` pieces of the grid into `buffer`, or if `store`, out of it. Each is `size`
; adjacent scales, and they are `step` bytes apart.
define internal void @move_pieces(ptr %type, ptr %grid, i64 %step, i64 %size, i64 %count,
                                  ptr %buffer, i1 %store) {
  %bytes = call i64 @bytes(ptr %type, i64 %size)
  br i1 %store, label %to_grid, label %to_buffer
to_grid:
  call void @copy_items(ptr %grid, i64 %step, ptr %buffer, i64 %bytes, i64 %bytes, i64 %count)
  ret void
to_buffer:
  call void @copy_items(ptr %buffer, i64 %bytes, ptr %grid, i64 %step, i64 %bytes, i64 %count)
  ret void
}

; The same for any run of scales in a row of the grid.
define internal void @move_scales(%Format %format, %Matrix %scales, i64 %r, i64 %c, i64 %count,
                                  ptr %buffer, i1 %store) {
entry:
  %type = extractvalue %Format %format, 1
  %size = call i64 @item_bytes(ptr %type)
  %first = call ptr @scale_address(%Format %format, %Matrix %scales, i64 %r, i64 %c)
  %tile_rows = extractvalue %Format %format, 4
  %has_strides = icmp eq i64 %tile_rows, 0
  br i1 %has_strides, label %strided, label %swizzled

strided:
  %col_stride = extractvalue %Matrix %scales, 2
  br i1 %store, label %to_grid, label %to_buffer
to_grid:
  call void @copy_span(ptr %type, ptr %first, i64 %col_stride, ptr %buffer, i64 %size, i64 %count)
  ret void
to_buffer:
  call void @copy_span(ptr %type, ptr %buffer, i64 %size, ptr %first, i64 %col_stride, i64 %count)
  ret void

; Four at a time if the run starts a tile, and then one by one.
swizzled:
  %starts_tile = call i1 @divides(i64 4, i64 %c)
  %in_fours = select i1 %starts_tile, i64 %count, i64 0
  %fours = lshr i64 %in_fours, 2
  %tile_size = shl i64 %tile_rows, 2
  %tile_bytes = call i64 @bytes(ptr %type, i64 %tile_size)
  call void @move_pieces(ptr %type, ptr %first, i64 %tile_bytes, i64 4, i64 %fours, ptr %buffer,
                         i1 %store)
  %moved = shl i64 %fours, 2
  br label %rest
rest:
  %index = phi i64 [ %moved, %swizzled ], [ %next, %one ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %one, label %done
one:
  %col = add i64 %c, %index
  %slot = call ptr @at(ptr %type, ptr %buffer, i64 %index)
  %grid = call ptr @scale_address(%Format %format, %Matrix %scales, i64 %r, i64 %col)
  call void @move_pieces(ptr %type, ptr %grid, i64 0, i64 1, i64 1, ptr %slot, i1 %store)
  %next = add nuw i64 %index, 1
  br label %rest
done:
  ret void
}

; Zeroes each swizzled tile that holds padding. A later stage writes the real scales in it.
define internal void @clear_padding(%Format %format, %Matrix %scales, i64 %matrix_rows) {
entry:
  %tile_rows = extractvalue %Format %format, 4
  %has_strides = icmp eq i64 %tile_rows, 0
  br i1 %has_strides, label %done, label %swizzled
swizzled:
  %type = extractvalue %Format %format, 1
  %block_rows = extractvalue %Format %format, 2
  %rows = call i64 @ceil_div(i64 %matrix_rows, i64 %block_rows)
  %cols = call i64 @scale_cols(%Format %format)
  %full_cols = and i64 %cols, -4
  %padded_cols = call i64 @round_up(i64 %cols, i64 4)
  br label %band
band:
  %r = phi i64 [ 0, %swizzled ], [ %next, %band ]
  %next = add nuw i64 %r, %tile_rows
  %is_short = icmp ugt i64 %next, %rows
  %c = select i1 %is_short, i64 0, i64 %full_cols
  %first = call ptr @scale_address(%Format %format, %Matrix %scales, i64 %r, i64 %c)
  %width = sub i64 %padded_cols, %c
  %count = mul i64 %width, %tile_rows
  %bytes = call i64 @bytes(ptr %type, i64 %count)
  %runs = lshr i64 %bytes, 5
  call void @copy_items(ptr %first, i64 32, ptr @zeros, i64 0, i64 32, i64 %runs)
  %more = icmp ult i64 %next, %rows
  br i1 %more, label %band, label %done
done:
  ret void
}
