; A *span* is a run of elements in one row. Hot loops see it as a pointer to whole units. A span
; that is strided or ragged goes through a buffer, so no loop reads or writes outside a view.

@zeros = internal constant [32 x i8] zeroinitializer

; Copies `count` items of a constant size.
define internal void @copy_items(ptr %to, i64 %to_step, ptr %from, i64 %from_step, i64 %size,
                                 i64 %count) {
entry:
  %none = icmp eq i64 %count, 0
  br i1 %none, label %done, label %item
item:
  %index = phi i64 [ 0, %entry ], [ %next, %item ]
  %to_offset = mul i64 %index, %to_step
  %from_offset = mul i64 %index, %from_step
  %target = getelementptr i8, ptr %to, i64 %to_offset
  %source = getelementptr i8, ptr %from, i64 %from_offset
  call void @llvm.memcpy(ptr %target, ptr %source, i64 %size, i1 false)
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %item, label %done
done:
  ret void
}

; An *item* is what a column stride steps over: an element, or a pair of FP4 ones.
define internal i64 @item_bytes(ptr %type) {
  %bits = load i64, ptr %type
  %size = call i64 @ceil_div(i64 %bits, i64 8)
  ret i64 %size
}

define internal i64 @items(ptr %type, i64 %count) {
  %bits = load i64, ptr %type
  %is_nibble = icmp eq i64 %bits, 4
  %shift = zext i1 %is_nibble to i64
  %items = lshr i64 %count, %shift
  ret i64 %items
}

; Copies `count` elements. While both sides are dense, that goes 32 and then 8 bytes at a time.
define internal void @copy_span(ptr %type, ptr %to, i64 %to_step, ptr %from, i64 %from_step,
                                i64 %count) {
  %size = call i64 @item_bytes(ptr %type)
  %bytes = call i64 @bytes(ptr %type, i64 %count)
  %to_is_dense = icmp eq i64 %to_step, %size
  %from_is_dense = icmp eq i64 %from_step, %size
  %is_dense = and i1 %to_is_dense, %from_is_dense
  br i1 %is_dense, label %dense, label %strided
dense:
  %long = call i64 @copy_runs(ptr %to, ptr %from, i64 0, i64 %bytes, i64 32)
  %short = call i64 @copy_runs(ptr %to, ptr %from, i64 %long, i64 %bytes, i64 8)
  call i64 @copy_runs(ptr %to, ptr %from, i64 %short, i64 %bytes, i64 %size)
  ret void
strided:
  %items = call i64 @items(ptr %type, i64 %count)
  call void @copy_items(ptr %to, i64 %to_step, ptr %from, i64 %from_step, i64 %size, i64 %items)
  ret void
}

; Copies the runs of `size` bytes that fit between `begin` and `end`, and returns where they stop.
define internal i64 @copy_runs(ptr %to, ptr %from, i64 %begin, i64 %end, i64 %size) {
  %bytes = sub i64 %end, %begin
  %runs = udiv i64 %bytes, %size
  %target = getelementptr i8, ptr %to, i64 %begin
  %source = getelementptr i8, ptr %from, i64 %begin
  call void @copy_items(ptr %target, i64 %size, ptr %source, i64 %size, i64 %size, i64 %runs)
  %copied = mul i64 %runs, %size
  %stop = add i64 %begin, %copied
  ret i64 %stop
}

define internal ptr @address(ptr %type, %Matrix %matrix, i64 %row, i64 %col) {
  %data = extractvalue %Matrix %matrix, 0
  %row_stride = extractvalue %Matrix %matrix, 1
  %col_stride = extractvalue %Matrix %matrix, 2
  %item = call i64 @items(ptr %type, i64 %col)
  %down = mul i64 %row, %row_stride
  %across = mul i64 %item, %col_stride
  %row_start = getelementptr i8, ptr %data, i64 %down
  %element = getelementptr i8, ptr %row_start, i64 %across
  ret ptr %element
}

define internal i1 @is_whole_units(ptr %type, %Matrix %matrix, i64 %count) {
  %size = call i64 @item_bytes(ptr %type)
  %col_stride = extractvalue %Matrix %matrix, 2
  %is_dense = icmp eq i64 %col_stride, %size
  %is_even = call i1 @divides(i64 32, i64 %count)
  %both = and i1 %is_dense, %is_even
  ret i1 %both
}

; Writes a unit of zeros after `count` elements.
define internal void @pad(ptr %type, ptr %buffer, i64 %count) {
  %end = call ptr @at(ptr %type, ptr %buffer, i64 %count)
  %bytes = call i64 @bytes(ptr %type, i64 32)
  call void @llvm.memset(ptr %end, i8 0, i64 %bytes, i1 false)
  ret void
}

; Copies a span into `buffer`, and pads it.
define internal void @buffer_span(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count,
                                  ptr %buffer) {
  %from = call ptr @address(ptr %type, %Matrix %matrix, i64 %row, i64 %col)
  %size = call i64 @item_bytes(ptr %type)
  %col_stride = extractvalue %Matrix %matrix, 2
  call void @copy_span(ptr %type, ptr %buffer, i64 %size, ptr %from, i64 %col_stride, i64 %count)
  call void @pad(ptr %type, ptr %buffer, i64 %count)
  ret void
}

; Where to read a span. `buffer` must have room for a unit more.
define internal ptr @readable(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count,
                              ptr %buffer) {
  %is_direct = call i1 @is_whole_units(ptr %type, %Matrix %matrix, i64 %count)
  br i1 %is_direct, label %direct, label %buffered
direct:
  %from = call ptr @address(ptr %type, %Matrix %matrix, i64 %row, i64 %col)
  ret ptr %from
buffered:
  call void @buffer_span(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count, ptr %buffer)
  ret ptr %buffer
}

; Where to write a span. `@commit` must follow, with the same arguments.
define internal ptr @writable(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count,
                              ptr %buffer) {
  %is_direct = call i1 @is_whole_units(ptr %type, %Matrix %matrix, i64 %count)
  %direct = call ptr @address(ptr %type, %Matrix %matrix, i64 %row, i64 %col)
  %to = select i1 %is_direct, ptr %direct, ptr %buffer
  ret ptr %to
}

define internal void @commit(ptr %type, %Matrix %matrix, i64 %row, i64 %col, i64 %count,
                             ptr %buffer) {
  %is_direct = call i1 @is_whole_units(ptr %type, %Matrix %matrix, i64 %count)
  br i1 %is_direct, label %done, label %buffered
buffered:
  %to = call ptr @address(ptr %type, %Matrix %matrix, i64 %row, i64 %col)
  %size = call i64 @item_bytes(ptr %type)
  %col_stride = extractvalue %Matrix %matrix, 2
  call void @copy_span(ptr %type, ptr %to, i64 %col_stride, ptr %buffer, i64 %size, i64 %count)
  br label %done
done:
  ret void
}

; Decodes the units that cover `count` elements into an array of f32, dealt or in order.
define internal void @decode_span(ptr %type, ptr %from, i64 %count, ptr %floats, i1 %is_dealt) {
entry:
  br label %unit
unit:
  %at = phi i64 [ 0, %entry ], [ %next, %unit ]
  %source = call ptr @at(ptr %type, ptr %from, i64 %at)
  %dealt = call %Unit @decode(ptr %type, ptr %source)
  %in_order = call %Unit @in_order(%Unit %dealt)
  %values = select i1 %is_dealt, %Unit %dealt, %Unit %in_order
  %target = getelementptr float, ptr %floats, i64 %at
  store %Unit %values, ptr %target, align 16
  %next = add nuw i64 %at, 32
  %more = icmp ult i64 %next, %count
  br i1 %more, label %unit, label %done
done:
  ret void
}
