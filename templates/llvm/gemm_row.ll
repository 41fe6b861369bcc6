; With one row of activations, no decoded weight is used twice. So these go from codes to products
; in registers. @is_one_row chooses them, if granules are whole units.

define internal %Lanes @folded(%Unit %sums) {
  %spill = alloca [2 x <8 x float>]
  %low = call <16 x float> @llvm.vector.extract(%Unit %sums, i64 0)
  %high = call <16 x float> @llvm.vector.extract(%Unit %sums, i64 16)
  %sixteen = fadd <16 x float> %low, %high
  %left = call <8 x float> @llvm.vector.extract(<16 x float> %sixteen, i64 0)
  %right = call <8 x float> @llvm.vector.extract(<16 x float> %sixteen, i64 8)
  %eight = fadd <8 x float> %left, %right
  ; Two %Lanes cover these eight. If one does, the second is -0, which adds nothing.
  %after = getelementptr <8 x float>, ptr %spill, i64 1
  store <8 x float> %eight, ptr %spill
  store <8 x float> splat (float -0.0), ptr %after
  %later = getelementptr %Lanes, ptr %spill, i64 1
  %first = load %Lanes, ptr %spill
  %second = load %Lanes, ptr %later
  %lanes = fadd %Lanes %first, %second
  ret %Lanes %lanes
}

; Adds the products of `count` codes to total `col`.
define internal void @multiply_codes(%Operands %operands, ptr %type, ptr %from, i64 %col,
                                     i64 %count) {
entry:
  %sum = alloca %Lanes
  %activations = extractvalue %Operands %operands, 0
  %table = load ptr, ptr @quick_codes
  %codes = load %Codes, ptr %table
  %decode = extractvalue %Codes %codes, 0
  %k = load i64, ptr @k
  %granule = load i64, ptr @granule
  %is_even = call i1 @divides(i64 %granule, i64 %k)
  br label %run
run:
  %start = phi i64 [ 0, %entry ], [ %next_start, %run_done ]
  %before = phi %Bytes [ zeroinitializer, %entry ], [ %watched, %run_done ]
  %length = call i64 @piece(i64 %count, i64 %start, i64 %granule, i1 %is_even)
  br label %unit
unit:
  %offset = phi i64 [ 0, %run ], [ %next_offset, %unit ]
  %so_far = phi %Bytes [ %before, %run ], [ %watched, %unit ]
  %sums = phi %Unit [ zeroinitializer, %run ], [ %raised, %unit ]
  %at = add nuw i64 %start, %offset
  %source = call ptr @at(ptr %type, ptr %from, i64 %at)
  %watched = call %Bytes @watch_for_nan(ptr %type, ptr %source, %Bytes %so_far)
  %weights = call %Unit %decode(ptr %source)
  %a_from = getelementptr float, ptr %activations, i64 %at
  %a = load %Unit, ptr %a_from, align 16
  %raised = call %Unit @llvm.fmuladd(%Unit %a, %Unit %weights, %Unit %sums)
  %next_offset = add nuw i64 %offset, 32
  %more_units = icmp ult i64 %next_offset, %length
  br i1 %more_units, label %unit, label %run_done, !llvm.loop !0
run_done:
  %partial = call %Lanes @folded(%Unit %raised)
  store %Lanes %partial, ptr %sum
  call void @add_to_total(%Operands %operands, i64 0, i64 %col, i64 %start, ptr %sum)
  %next_start = add nuw i64 %start, %granule
  %more_runs = icmp ult i64 %next_start, %count
  br i1 %more_runs, label %run, label %multiplied
multiplied:
  %saw_nan = call i1 @saw_nan(%Bytes %watched)
  br i1 %saw_nan, label %spoil, label %done
spoil:
  %totals = extractvalue %Operands %operands, 4
  %total = getelementptr %Lanes, ptr %totals, i64 %col
  store i32 u0x7FFFFFFF, ptr %total
  br label %done
done:
  ret void
}

; The chunk at `col` of 16 rows of weights. Past `last_row`, that one repeats.
define internal void @multiply_rows(%Operands %operands, ptr %type, %Matrix %elements,
                                    i64 %first_row, i64 %last_row, i64 %col) {
entry:
  %buffer = alloca { %Chunk, %Unit }, align 64
  %count = call i64 @chunk_length(i64 %col)
  br label %line
line:
  %index = phi i64 [ 0, %entry ], [ %next, %line ]
  %any_row = add i64 %first_row, %index
  %row = call i64 @llvm.umin(i64 %any_row, i64 %last_row)
  %from = call ptr @readable(ptr %type, %Matrix %elements, i64 %row, i64 %col, i64 %count,
                             ptr %buffer)
  call void @multiply_codes(%Operands %operands, ptr %type, ptr %from, i64 %index, i64 %count)
  %next = add nuw i64 %index, 1
  %more = icmp ult i64 %next, 16
  br i1 %more, label %line, label %done
done:
  ret void
}
