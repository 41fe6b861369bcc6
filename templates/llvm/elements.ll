; How each element type decodes to f32 and encodes from it, a unit at a time. Encoding rounds to
; nearest even. Float constants are spelled as doubles.

@f32 = internal constant %Type { i64 32, ptr @f32.decode, ptr @f32.encode,
  i32 u0x7FFFFFFF, i32 u0x7F800000, float 0x36A0000000000000, float 0x47EFFFFFE0000000 }
@f16 = internal constant %Type { i64 16, ptr @f16.decode, ptr @f16.encode,
  i32 u0x7FFF, i32 u0x7C00, float 0x3E70000000000000, float 65504.0 }
@bf16 = internal constant %Type { i64 16, ptr @bf16.decode, ptr @bf16.encode,
  i32 u0x7FFF, i32 u0x7F80, float 0x37A0000000000000, float 0x47EFE00000000000 }
@e4m3 = internal constant %Type { i64 8, ptr @e4m3.decode, ptr @e4m3.encode,
  i32 u0x7F, i32 poison, float 0.001953125, float 448.0 }
@e2m1 = internal constant %Type { i64 4, ptr @e2m1.decode, ptr @e2m1.encode,
  i32 poison, i32 poison, float 0.5, float 6.0 }
@e8m0 = internal constant %Type { i64 8, ptr @e8m0.decode, ptr @e8m0.encode,
  i32 u0xFF, i32 poison, float 0x3800000000000000, float 0x47E0000000000000 }

; Processors differ in the NaN that an operation gives, and results must not.
define internal %Words @with_our_nan(%Unit %values, %Words %bits) {
  %is_nan = fcmp uno %Unit %values, zeroinitializer
  %chosen = select %Mask %is_nan, %Words splat (i32 u0x7FFFFFFF), %Words %bits
  ret %Words %chosen
}

; min(|value|, largest), which is `largest` for a NaN.
define internal %Unit @saturated(%Unit %values, float %largest) {
  %limit = call %Unit @splat(float %largest)
  %magnitude = call %Unit @llvm.fabs(%Unit %values)
  %fits = fcmp olt %Unit %magnitude, %limit
  %saturated = select %Mask %fits, %Unit %magnitude, %Unit %limit
  ret %Unit %saturated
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

define internal %Bytes @signed(%Bytes %codes, %Unit %values, i8 %sign_bit) {
  %bits = bitcast %Unit %values to %Words
  %is_negative = icmp slt %Words %bits, zeroinitializer
  %negative = sext %Mask %is_negative to %Bytes
  %first = insertelement %Bytes poison, i8 %sign_bit, i64 0
  %sign_bits = shufflevector %Bytes %first, %Bytes poison, %Words zeroinitializer
  %signs = and %Bytes %negative, %sign_bits
  %signed = or %Bytes %codes, %signs
  ret %Bytes %signed
}

define internal %Unit @f32.decode(ptr %from) {
  %values = load %Unit, ptr %from, align 1
  ret %Unit %values
}

define internal void @f32.encode(ptr %to, %Unit %values) {
  %bits = bitcast %Unit %values to %Words
  %words = call %Words @with_our_nan(%Unit %values, %Words %bits)
  store %Words %words, ptr %to, align 1
  ret void
}

define internal %Unit @f16.decode(ptr %from) {
  %halves = load %Halves, ptr %from, align 1
  %values = call %Unit @from_half(%Halves %halves)
  ret %Unit %values
}

define internal void @f16.encode(ptr %to, %Unit %values) {
  %halves = call %Halves @to_half(%Unit %values)
  %magnitude = and %Halves %halves, splat (i16 u0x7FFF)
  %is_nan = icmp sgt %Halves %magnitude, splat (i16 u0x7C00)
  %chosen = select %Mask %is_nan, %Halves splat (i16 u0x7FFF), %Halves %halves
  store %Halves %chosen, ptr %to, align 1
  ret void
}

define internal %Unit @bf16.decode(ptr %from) {
  %halves = load %Halves, ptr %from, align 1
  %low = zext %Halves %halves to %Words
  %bits = shl %Words %low, splat (i32 16)
  %values = bitcast %Words %bits to %Unit
  ret %Unit %values
}

; In integers, since `fptrunc` may become an instruction that flushes subnormals.
define internal void @bf16.encode(ptr %to, %Unit %values) {
  %bits = bitcast %Unit %values to %Words
  %kept = lshr %Words %bits, splat (i32 16)
  %is_odd = and %Words %kept, splat (i32 1)
  %under_half = add %Words %bits, splat (i32 u0x7FFF)
  %rounded = add %Words %under_half, %is_odd
  %words = call %Words @with_our_nan(%Unit %values, %Words %rounded)
  %high = lshr %Words %words, splat (i32 16)
  %halves = trunc %Words %high to %Halves
  store %Halves %halves, ptr %to, align 1
  ret void
}

; A code's fields in the low exponent bits of an f16 are its value over 256, subnormals included.
define internal %Unit @e4m3.decode(ptr %from) {
  %codes = load %Bytes, ptr %from, align 1
  %wide = sext %Bytes %codes to %Halves
  %shifted = shl %Halves %wide, splat (i16 7)
  ; Bit 14 is a copy of the sign. Only a NaN carries into it, so this leaves it set for NaN alone.
  %carried = add %Halves %shifted, splat (i16 u0x80)
  %flip = and %Halves %carried, splat (i16 u0x4000)
  %halves = xor %Halves %shifted, %flip
  %small = call %Unit @from_half(%Halves %halves)
  %values = fmul %Unit %small, splat (float 256.0)
  ret %Unit %values
}

; It saturates, and so does a NaN.
define internal void @e4m3.encode(ptr %to, %Unit %values) {
  %magnitude = call %Unit @saturated(%Unit %values, float 448.0)
  %words = call %Words @small_float(%Unit %magnitude, i32 3, i32 7)
  %unsigned = trunc %Words %words to %Bytes
  %codes = call %Bytes @signed(%Bytes %unsigned, %Unit %values, i8 u0x80)
  store %Bytes %codes, ptr %to, align 1
  ret void
}

; As for E4M3, through an f16 that is the value over 2^14.
define internal %Unit @e2m1.decode(ptr %from) {
  %pairs = load <16 x i8>, ptr %from, align 1
  %wide = zext <16 x i8> %pairs to <16 x i32>
  %even = shl <16 x i32> %wide, splat (i32 12)
  %odd = shl <16 x i32> %wide, splat (i32 24)
  %both = or <16 x i32> %even, %odd
  %on_top = bitcast <16 x i32> %both to %Halves
  %shifted = ashr %Halves %on_top, splat (i16 3)
  %halves = and %Halves %shifted, splat (i16 u0x8E00)
  %small = call %Unit @from_half(%Halves %halves)
  %values = fmul %Unit %small, splat (float 16384.0)
  ret %Unit %values
}

; It saturates, and so does a NaN.
define internal void @e2m1.encode(ptr %to, %Unit %values) {
  %magnitude = call %Unit @saturated(%Unit %values, float 6.0)
  %words = call %Words @small_float(%Unit %magnitude, i32 1, i32 1)
  %unsigned = trunc %Words %words to %Bytes
  %codes = call %Bytes @signed(%Bytes %unsigned, %Unit %values, i8 8)
  %apart = bitcast %Bytes %codes to <16 x i16>
  %odd = lshr <16 x i16> %apart, splat (i16 4)
  %both = or <16 x i16> %apart, %odd
  %pairs = trunc <16 x i16> %both to <16 x i8>
  store <16 x i8> %pairs, ptr %to, align 1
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
  %values = bitcast %Words %bits to %Unit
  ret %Unit %values
}

; It rounds down to a power of two, or up to 2^-127.
define internal void @e8m0.encode(ptr %to, %Unit %values) {
  %bits = bitcast %Unit %values to %Words
  %exponent = lshr %Words %bits, splat (i32 23)
  %codes = trunc %Words %exponent to %Bytes
  store %Bytes %codes, ptr %to, align 1
  ret void
}
