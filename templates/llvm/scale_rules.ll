; How a block's scale follows from its peak, as docs/formats.md defines it. A rule is
; `%Unit rule(%Unit peaks, float global_scale)`, and the scale type's encoder rounds its result.

define internal %Unit @largest_element() {
  %format = load %Format, ptr @format
  %type = extractvalue %Format %format, 0
  %fields = load %Type, ptr %type
  %largest = extractvalue %Type %fields, 6
  %all = call %Unit @splat(float %largest)
  ret %Unit %all
}

; peak * (1 / largest), which is not always peak / largest.
define internal %Unit @share_of_largest(%Unit %peaks) {
  %largest = call %Unit @largest_element()
  %reciprocal = fdiv %Unit splat (float 1.0), %largest
  %share = fmul %Unit %peaks, %reciprocal
  ret %Unit %share
}

define internal %Unit @float_rule(%Unit %peaks, float %global_scale) {
  %format = load %Format, ptr @format
  %type = extractvalue %Format %format, 1
  %fields = load %Type, ptr %type
  %least = extractvalue %Type %fields, 5
  %most = extractvalue %Type %fields, 6
  %largest = call %Unit @largest_element()
  %exact = fdiv %Unit %peaks, %largest
  %capped = call %Unit @capped(%Unit %exact, float %most)
  %floor = call %Unit @splat(float %least)
  %is_above = fcmp ogt %Unit %capped, %floor
  %clamped = select %Mask %is_above, %Unit %capped, %Unit %floor
  %is_empty = fcmp oeq %Unit %peaks, zeroinitializer
  %scales = select %Mask %is_empty, %Unit splat (float 1.0), %Unit %clamped
  ret %Unit %scales
}

define internal %Unit @nvfp4_rule(%Unit %peaks, float %global_scale) {
  %share = call %Unit @share_of_largest(%Unit %peaks)
  %global = call %Unit @splat(float %global_scale)
  %scales = fmul %Unit %global, %share
  ret %Unit %scales
}

; Any mantissa bit carries into the exponent, except up to 2^-127, which byte 0 already holds.
define internal %Unit @ceil_rule(%Unit %peaks, float %global_scale) {
  %share = call %Unit @share_of_largest(%Unit %peaks)
  %bits = bitcast %Unit %share to %Words
  %carried = add %Words %bits, splat (i32 u0x7FFFFF)
  %is_above = icmp sgt %Words %bits, splat (i32 u0x400000)
  %chosen = select %Mask %is_above, %Words %carried, %Words zeroinitializer
  %scales = bitcast %Words %chosen to %Unit
  ret %Unit %scales
}

define internal %Unit @floor_rule(%Unit %peaks, float %global_scale) {
  %largest = call %Unit @largest_element()
  %largest_bits = bitcast %Unit %largest to %Words
  %power = and %Words %largest_bits, splat (i32 u0x7F800000)
  %exponent = sub %Words %power, splat (i32 u0x3F800000)
  %bits = bitcast %Unit %peaks to %Words
  %lowered = sub %Words %bits, %exponent
  %clamped = call %Words @llvm.smax(%Words %lowered, %Words zeroinitializer)
  %scales = bitcast %Words %clamped to %Unit
  ret %Unit %scales
}

; NVFP4's global scale for a tensor with this peak.
define internal float @global_rule(float %peak) {
  %exact = fdiv float 2688.0, %peak
  %fits = fcmp olt float %exact, 0x4750000000000000  ; 2^118
  %capped = select i1 %fits, float %exact, float 0x4750000000000000
  %is_empty = fcmp oeq float %peak, 0.0
  %scale = select i1 %is_empty, float 1.0, float %capped
  ret float %scale
}

; Elements are divided by a float scale. They are multiplied by the reciprocal of any other: that is
; NVFP4's definition, and for a power of two it is the same.
define internal i1 @divides_by_scale() {
  %rule = load ptr, ptr @rule
  %divides = icmp eq ptr %rule, @float_rule
  ret i1 %divides
}

; What a block's elements are divided or multiplied by.
define internal %Unit @factors_of(%Unit %scales, float %global_scale) {
  %global = fdiv float 1.0, %global_scale
  %globals = call %Unit @splat(float %global)
  %step = fmul %Unit %scales, %globals
  %reciprocal = fdiv %Unit splat (float 1.0), %step
  %is_zero = fcmp oeq %Unit %step, zeroinitializer
  %multipliers = select %Mask %is_zero, %Unit zeroinitializer, %Unit %reciprocal
  %divides = call i1 @divides_by_scale()
  %factors = select i1 %divides, %Unit %scales, %Unit %multipliers
  ret %Unit %factors
}
