; Relayout: copies each row of scales into a buffer, and out of it in another layout.
;
; The module's constants give @k, @in, @out and @task_rows, which counts rows of scales. Each stage
; has its tasks once for each matrix of a stack.

; RelayoutBlock in codegen/stage.hpp. Its last fields are the strides of the two stacks.
%Block = type { %Pass, [2 x %Matrix], [2 x i64] }
@in_argument = internal constant i64 0
@out_argument = internal constant i64 1

define internal %Matrix @from_stack(ptr %block, ptr %which, i64 %matrix) {
  %index = load i64, ptr %which
  %field = getelementptr %Block, ptr %block, i64 0, i32 2, i64 %index
  %stride = load i64, ptr %field
  %first = call %Matrix @argument(ptr %block, ptr %which)
  %data = extractvalue %Matrix %first, 0
  %offset = mul i64 %matrix, %stride
  %moved = getelementptr i8, ptr %data, i64 %offset
  %chosen = insertvalue %Matrix %first, ptr %moved, 0
  ret %Matrix %chosen
}

define void @clear(ptr noalias %block, i64 %matrix) {
  %format = load %Format, ptr @out
  %scales = call %Matrix @from_stack(ptr %block, ptr @out_argument, i64 %matrix)
  %m = call i64 @pass_rows(ptr %block)
  call void @clear_padding(%Format %format, %Matrix %scales, i64 %m)
  ret void
}

define void @relayout(ptr noalias %block, i64 %task) {
entry:
  %buffer = alloca [64 x i32], align 64
  %in_format = load %Format, ptr @in
  %out_format = load %Format, ptr @out
  %task_rows = load i64, ptr @task_rows
  %block_rows = extractvalue %Format %in_format, 2
  %m = call i64 @pass_rows(ptr %block)
  %rows = call i64 @ceil_div(i64 %m, i64 %block_rows)
  %cols = call i64 @scale_cols(%Format %in_format)
  %tasks_a_matrix = call i64 @ceil_div(i64 %rows, i64 %task_rows)
  %matrix = udiv i64 %task, %tasks_a_matrix
  %down = urem i64 %task, %tasks_a_matrix
  %first_row = mul i64 %down, %task_rows
  %row_limit = add i64 %first_row, %task_rows
  %row_end = call i64 @llvm.umin(i64 %row_limit, i64 %rows)
  %in = call %Matrix @from_stack(ptr %block, ptr @in_argument, i64 %matrix)
  %out = call %Matrix @from_stack(ptr %block, ptr @out_argument, i64 %matrix)
  br label %strip

; 64 columns at a time, so that the tiles or columns that they touch stay in the cache.
strip:
  %c = phi i64 [ 0, %entry ], [ %next_c, %strip_done ]
  %count = call i64 @piece(i64 %cols, i64 %c, i64 64, i1 false)
  br label %line
line:
  %r = phi i64 [ %first_row, %strip ], [ %next_r, %line ]
  call void @move_scales(%Format %in_format, %Matrix %in, i64 %r, i64 %c, i64 %count, ptr %buffer,
                         i1 false)
  call void @move_scales(%Format %out_format, %Matrix %out, i64 %r, i64 %c, i64 %count, ptr %buffer,
                         i1 true)
  %next_r = add nuw i64 %r, 1
  %more_rows = icmp ult i64 %next_r, %row_end
  br i1 %more_rows, label %line, label %strip_done
strip_done:
  %next_c = add nuw i64 %c, 64
  %more_cols = icmp ult i64 %next_c, %cols
  br i1 %more_cols, label %strip, label %done
done:
  ret void
}
