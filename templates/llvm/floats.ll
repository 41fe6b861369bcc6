; How f32, f16, bf16 and E8M0 decode to f32 and encode from it, a unit at a time. Encoding rounds
; to nearest even. Float constants are spelled as doubles.

@f32 = internal constant %Type { i64 32, ptr @f32.decode, ptr @f32.encode,
  i32 u0x7FFFFFFF, i32 u0x7F800000, float 0x36A0000000000000, float 0x47EFFFFFE0000000 }
@f16 = internal constant %Type { i64 16, ptr @f16.decode, ptr @f16.encode,
  i32 u0x7FFF, i32 u0x7C00, float 0x3E70000000000000, float 65504.0 }
@bf16 = internal constant %Type { i64 16, ptr @bf16.decode, ptr @bf16.encode,
  i32 u0x7FFF, i32 u0x7F80, float 0x37A0000000000000, float 0x47EFE00000000000 }
@e8m0 = internal constant %Type { i64 8, ptr @e8m0.decode, ptr @e8m0.encode,
  i32 u0xFF, i32 poison, float 0x3800000000000000, float 0x47E0000000000000 }

; min(value, largest), which is `largest` for a NaN.
define internal %Unit @capped(%Unit %values, float %largest) {
  %limit = call %Unit @splat(float %largest)
  %fits = fcmp olt %Unit %values, %limit
  %capped = select %Mask %fits, %Unit %values, %Unit %limit
  ret %Unit %capped
}

; The code of a magnitude in a small float type, in the low 16 bits of each word. Adding a power of
; two whose last place is the type's spacing there does the rounding, for subnormals too, and
; leaves the count of steps in the low bits.
define internal %Words @small_float(%Unit %magnitude, i32 %mantissa_bits, i32 %bias) {
  %dropped = sub i32 23, %mantissa_bits
  %least_exponent = sub i32 128, %bias
  %least_normal = shl i32 %least_exponent, 23
  %bits = bitcast %Unit %magnitude to %Words
  %power = and %Words %bits, splat (i32 u0x7F800000)
  %floor = call %Words @splat_word(i32 %least_normal)
  %binade = call %Words @llvm.smax(%Words %power, %Words %floor)

  ; The low bits of the addend also take away the exponent's bias.
  %raise = shl i32 %dropped, 23
  %bias_steps = shl i32 %least_exponent, %mantissa_bits
  %unbias = sub i32 u0x40000, %bias_steps
  %offset = add i32 %raise, %unbias
  %offsets = call %Words @splat_word(i32 %offset)
  %addend_bits = add %Words %binade, %offsets
  %addend = bitcast %Words %addend_bits to %Unit
  %sum = fadd %Unit %magnitude, %addend
  %steps = bitcast %Unit %sum to %Words

  %shift = call %Words @splat_word(i32 %dropped)
  %exponent = lshr %Words %binade, %shift
  %code = add %Words %steps, %exponent
  ret %Words %code
}

; Processors differ in the NaN that an operation gives, and results must not.
define internal %Unit @with_our_nan(%Unit %values, i32 %nan, i1 %has_nan) {
  %is_nan = fcmp uno %Unit %values, zeroinitializer
  %bits = call %Words @splat_word(i32 %nan)
  %nans = bitcast %Words %bits to %Unit
  %replaced = select %Mask %is_nan, %Unit %nans, %Unit %values
  %chosen = select i1 %has_nan, %Unit %replaced, %Unit %values
  ret %Unit %chosen
}

define internal %Unit @f32.decode(ptr %from) {
  %in_order = load %Unit, ptr %from, align 1
  %values = call %Unit @deal(%Unit %in_order)
  ret %Unit %values
}

define internal void @f32.encode(ptr %to, %Unit %values, i1 %has_nan) {
  %in_order = call %Unit @in_order(%Unit %values)
  %ours = call %Unit @with_our_nan(%Unit %in_order, i32 u0x7FFFFFFF, i1 %has_nan)
  store %Unit %ours, ptr %to, align 1
  ret void
}

define internal %Unit @f16.decode(ptr %from) {
  %pairs = load %Pairs, ptr %from, align 1
  %high = lshr %Pairs %pairs, splat (i32 16)
  %even_bits = trunc %Pairs %pairs to <16 x i16>
  %odd_bits = trunc %Pairs %high to <16 x i16>
  %even = call <16 x float> @from_half(<16 x i16> %even_bits)
  %odd = call <16 x float> @from_half(<16 x i16> %odd_bits)
  %values = call %Unit @join(<16 x float> %even, <16 x float> %odd)
  ret %Unit %values
}

define internal void @f16.encode(ptr %to, %Unit %values, i1 %has_nan) {
  %halves = call %Halves @to_half(%Unit %values)
  %magnitude = and %Halves %halves, splat (i16 u0x7FFF)
  %is_nan = icmp sgt %Halves %magnitude, splat (i16 u0x7C00)
  %replaced = select %Mask %is_nan, %Halves splat (i16 u0x7FFF), %Halves %halves
  %ours = select i1 %has_nan, %Halves %replaced, %Halves %halves
  store %Halves %ours, ptr %to, align 1
  ret void
}

define internal %Unit @bf16.decode(ptr %from) {
  %pairs = load %Pairs, ptr %from, align 1
  %even_bits = shl %Pairs %pairs, splat (i32 16)
  %odd_bits = and %Pairs %pairs, splat (i32 u0xFFFF0000)
  %even = bitcast %Pairs %even_bits to <16 x float>
  %odd = bitcast %Pairs %odd_bits to <16 x float>
  %values = call %Unit @join(<16 x float> %even, <16 x float> %odd)
  ret %Unit %values
}

; In integers, since `fptrunc` may become an instruction that flushes subnormals.
define internal void @bf16.encode(ptr %to, %Unit %values, i1 %has_nan) {
  %ours = call %Unit @with_our_nan(%Unit %values, i32 u0x7FFF0000, i1 %has_nan)
  %bits = bitcast %Unit %ours to %Words
  %kept = call %Halves @high_halves(%Words %bits)
  %dropped = call %Halves @low_halves(%Words %bits)
  %is_odd = and %Halves %kept, splat (i16 1)
  %tipped = or %Halves %dropped, %is_odd
  %past_half = call %Halves @llvm.usub.sat(%Halves %tipped, %Halves splat (i16 1))
  %carry = lshr %Halves %past_half, splat (i16 15)
  %rounded = add %Halves %kept, %carry
  store %Halves %rounded, ptr %to, align 1
  ret void
}

define internal %Unit @e8m0.decode(ptr %from) {
  %codes = load %Bytes, ptr %from, align 1
  %wide = zext %Bytes %codes to %Words
  %power = shl %Words %wide, splat (i32 23)
  ; The same mantissa bit makes 0 into 2^-127, and 255 into a NaN.
  %next = add %Bytes %codes, splat (i8 1)
  %is_special = icmp ult %Bytes %next, splat (i8 2)
  %mantissa = select %Mask %is_special, %Words splat (i32 u0x400000), %Words zeroinitializer
  %bits = or %Words %power, %mantissa
  %in_order = bitcast %Words %bits to %Unit
  %values = call %Unit @deal(%Unit %in_order)
  ret %Unit %values
}

; It rounds down to a power of two, or up to 2^-127.
define internal void @e8m0.encode(ptr %to, %Unit %values, i1 %has_nan) {
  %bits = bitcast %Unit %values to %Words
  %high = call %Halves @high_halves(%Words %bits)
  %exponent = lshr %Halves %high, splat (i16 7)
  %codes = trunc %Halves %exponent to %Bytes
  store %Bytes %codes, ptr %to, align 1
  ret void
}
