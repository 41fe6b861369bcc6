; Small steps that the other templates share.

define internal i64 @ceil_div(i64 %value, i64 %divisor) {
  %most = sub i64 %divisor, 1
  %raised = add i64 %value, %most
  %quotient = udiv i64 %raised, %divisor
  ret i64 %quotient
}

define internal i64 @round_up(i64 %value, i64 %multiple) {
  %count = call i64 @ceil_div(i64 %value, i64 %multiple)
  %rounded = mul i64 %count, %multiple
  ret i64 %rounded
}

define internal i1 @divides(i64 %divisor, i64 %value) {
  %rest = urem i64 %value, %divisor
  %divides = icmp eq i64 %rest, 0
  ret i1 %divides
}

; The length of the piece at `at`, when `whole` is cut into pieces of `size`. If the caller knows
; that they are all `even`, it is a constant.
define internal i64 @piece(i64 %whole, i64 %at, i64 %size, i1 %even) {
  %left = sub i64 %whole, %at
  %cut = call i64 @llvm.umin(i64 %left, i64 %size)
  %length = select i1 %even, i64 %size, i64 %cut
  ret i64 %length
}

define internal %Unit @splat(float %value) {
  %first = insertelement %Unit poison, float %value, i64 0
  %all = shufflevector %Unit %first, %Unit poison, %Words zeroinitializer
  ret %Unit %all
}

define internal %Words @splat_word(i32 %value) {
  %first = insertelement %Words poison, i32 %value, i64 0
  %all = shufflevector %Words %first, %Words poison, %Words zeroinitializer
  ret %Words %all
}

define internal ptr @scratch(ptr %block) {
  %scratch = load ptr, ptr %block
  ret ptr %scratch
}

define internal i64 @pass_begin(ptr %block) {
  %field = getelementptr %Pass, ptr %block, i64 0, i32 1
  %row = load i64, ptr %field
  ret i64 %row
}

define internal i64 @pass_rows(ptr %block) {
  %field = getelementptr %Pass, ptr %block, i64 0, i32 2
  %rows = load i64, ptr %field
  ret i64 %rows
}

; One of the matrices that follow the %Pass in an argument block.
define internal %Matrix @argument(ptr %block, ptr %which) {
  %index = load i64, ptr %which
  %field = getelementptr { %Pass, [0 x %Matrix] }, ptr %block, i64 0, i32 1, i64 %index
  %matrix = load %Matrix, ptr %field
  ret %Matrix %matrix
}

define internal %Unit @decode(ptr %type, ptr %from) {
  %fields = load %Type, ptr %type
  %decode = extractvalue %Type %fields, 1
  %values = call %Unit %decode(ptr %from)
  ret %Unit %values
}

define internal %Unit @decode_in_order(ptr %type, ptr %from) {
  %dealt = call %Unit @decode(ptr %type, ptr %from)
  %values = call %Unit @in_order(%Unit %dealt)
  ret %Unit %values
}

define internal void @encode(ptr %type, ptr %to, %Unit %values, i1 %has_nan) {
  %fields = load %Type, ptr %type
  %encode = extractvalue %Type %fields, 2
  call void %encode(ptr %to, %Unit %values, i1 %has_nan)
  ret void
}

; The bytes of `count` elements.
define internal i64 @bytes(ptr %type, i64 %count) {
  %bits = load i64, ptr %type
  %is_nibble = icmp eq i64 %bits, 4
  %pairs = lshr i64 %count, 1
  %each = lshr i64 %bits, 3
  %whole = mul i64 %count, %each
  %bytes = select i1 %is_nibble, i64 %pairs, i64 %whole
  ret i64 %bytes
}

; Element `index` of a dense array.
define internal ptr @at(ptr %type, ptr %array, i64 %index) {
  %offset = call i64 @bytes(ptr %type, i64 %index)
  %element = getelementptr i8, ptr %array, i64 %offset
  ret ptr %element
}

; Marks a loop to be unrolled if it is short. No other loop is, which keeps compiling quick.
!0 = distinct !{!0, !{!"llvm.loop.unroll.count", i32 4}}
