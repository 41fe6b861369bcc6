; E4M3 and E2M1. Both decode through f16: a code's fields, put in its low exponent bits, are the
; code's value over a power of two, subnormals included.

@e4m3 = internal constant %Type { i64 8, ptr @e4m3.decode, ptr @e4m3.encode,
  i32 u0x7F, i32 poison, float 0.001953125, float 448.0 }
@e2m1 = internal constant %Type { i64 4, ptr @e2m1.decode, ptr null,
  i32 poison, i32 poison, float 0.5, float 6.0 }

; What the hot loops use of a code type.
%Codes = type {
  ptr,    ; 0 %Unit decode_quickly(ptr from): the values over the gain, and a number for a NaN
  float,  ; 1 the gain
  ptr     ; 2 void encode(ptr to, %Unit magnitudes, %Bytes signs), with -1 for a negative sign
}
@e4m3.codes = internal constant %Codes { ptr @e4m3.decode_quickly, float 256.0,
  ptr @e4m3.encode_signed }
@e2m1.codes = internal constant %Codes { ptr @e2m1.decode_quickly, float 16384.0,
  ptr @e2m1.encode_signed }

; Only the high byte of each word counts. `kept` masks what is left after `shift`.
define internal <16 x float> @through_half(<16 x i16> %on_top, i16 %shift, i16 %kept, i1 %has_nan) {
  %shifts = call <16 x i16> @splat_half(i16 %shift)
  %masks = call <16 x i16> @splat_half(i16 %kept)
  %shifted = ashr <16 x i16> %on_top, %shifts
  %number = and <16 x i16> %shifted, %masks
  ; E4M3's NaN alone carries into the top bit of the exponent.
  %carried = add <16 x i16> %number, splat (i16 u0x80)
  %top = and <16 x i16> %carried, splat (i16 u0x4000)
  %number_or_nan = or <16 x i16> %number, %top
  %bits = select i1 %has_nan, <16 x i16> %number_or_nan, <16 x i16> %number
  %values = call <16 x float> @from_half(<16 x i16> %bits)
  ret <16 x float> %values
}

define internal <16 x i16> @splat_half(i16 %value) {
  %first = insertelement <16 x i16> poison, i16 %value, i64 0
  %all = shufflevector <16 x i16> %first, <16 x i16> poison, <16 x i32> zeroinitializer
  ret <16 x i16> %all
}

define internal %Unit @e4m3.over_gain(ptr %from, i1 %has_nan) {
  %odd_on_top = load <16 x i16>, ptr %from, align 1
  %even_on_top = shl <16 x i16> %odd_on_top, splat (i16 8)
  %even = call <16 x float> @through_half(<16 x i16> %even_on_top, i16 1, i16 u0xBF80, i1 %has_nan)
  %odd = call <16 x float> @through_half(<16 x i16> %odd_on_top, i16 1, i16 u0xBF80, i1 %has_nan)
  %values = call %Unit @join(<16 x float> %even, <16 x float> %odd)
  ret %Unit %values
}

define internal %Unit @e4m3.decode_quickly(ptr %from) {
  %values = call %Unit @e4m3.over_gain(ptr %from, i1 false)
  ret %Unit %values
}

define internal %Unit @e4m3.decode(ptr %from) {
  %small = call %Unit @e4m3.over_gain(ptr %from, i1 true)
  %values = fmul %Unit %small, splat (float 256.0)
  ret %Unit %values
}

define internal %Unit @e2m1.decode_quickly(ptr %from) {
  %pairs = load <16 x i8>, ptr %from, align 1
  %wide = zext <16 x i8> %pairs to <16 x i16>
  %even_on_top = shl <16 x i16> %wide, splat (i16 12)
  %odd_on_top = shl <16 x i16> %wide, splat (i16 8)
  %even = call <16 x float> @through_half(<16 x i16> %even_on_top, i16 3, i16 u0x8E00, i1 false)
  %odd = call <16 x float> @through_half(<16 x i16> %odd_on_top, i16 3, i16 u0x8E00, i1 false)
  %values = call %Unit @join(<16 x float> %even, <16 x float> %odd)
  ret %Unit %values
}

define internal %Unit @e2m1.decode(ptr %from) {
  %small = call %Unit @e2m1.decode_quickly(ptr %from)
  %values = fmul %Unit %small, splat (float 16384.0)
  ret %Unit %values
}

; Raises a running maximum by a unit of codes. It holds a byte of 0xFF once one was a NaN.
define internal %Bytes @watch_for_nan(ptr %type, ptr %from, %Bytes %so_far) {
  %has_nan = icmp eq ptr %type, @e4m3
  br i1 %has_nan, label %watch, label %none
watch:
  %codes = load %Bytes, ptr %from, align 1
  %negative = or %Bytes %codes, splat (i8 u0x80)
  %raised = call %Bytes @llvm.umax(%Bytes %so_far, %Bytes %negative)
  ret %Bytes %raised
none:
  ret %Bytes %so_far
}

define internal i1 @saw_nan(%Bytes %watched) {
  %is_nan = icmp eq %Bytes %watched, splat (i8 -1)
  %any = call i1 @llvm.vector.reduce.or(%Mask %is_nan)
  ret i1 %any
}

; Encoders saturate, and so does a NaN.
define internal void @e4m3.encode_signed(ptr %to, %Unit %magnitudes, %Bytes %signs) {
  %capped = call %Unit @capped(%Unit %magnitudes, float 448.0)
  %words = call %Words @small_float(%Unit %capped, i32 3, i32 7)
  %halves = call %Halves @low_halves(%Words %words)
  %unsigned = call %Bytes @narrowed(%Halves %halves)
  %sign_bits = and %Bytes %signs, splat (i8 u0x80)
  %codes = or %Bytes %unsigned, %sign_bits
  store %Bytes %codes, ptr %to, align 1
  ret void
}

; For scales, which are not negative.
define internal void @e4m3.encode(ptr %to, %Unit %values, i1 %has_nan) {
  call void @e4m3.encode_signed(ptr %to, %Unit %values, %Bytes zeroinitializer)
  ret void
}

; The low bits of `magnitudes + addend`, which rounds them to the addend's last place.
define internal <128 x i8> @rounded_steps(%Unit %magnitudes, float %addend) {
  %addends = call %Unit @splat(float %addend)
  %sum = fadd %Unit %magnitudes, %addends
  %bytes = bitcast %Unit %sum to <128 x i8>
  ret <128 x i8> %bytes
}

; The code is min(2x, x + 2, x / 2 + 4), rounded.
define internal void @e2m1.encode_signed(ptr %to, %Unit %magnitudes, %Bytes %signs) {
  %capped = call %Unit @capped(%Unit %magnitudes, float 6.0)
  %by_halves = call <128 x i8> @rounded_steps(%Unit %capped, float 4194304.0)  ; 2^22
  %by_ones = call <128 x i8> @rounded_steps(%Unit %capped, float 8388610.0)    ; 2^23 + 2
  %by_twos = call <128 x i8> @rounded_steps(%Unit %capped, float 16777224.0)   ; 2^24 + 8
  %lower = call <128 x i8> @llvm.umin(<128 x i8> %by_halves, <128 x i8> %by_ones)
  %least = call <128 x i8> @llvm.umin(<128 x i8> %lower, <128 x i8> %by_twos)
  %words = bitcast <128 x i8> %least to %Words
  %halves = call %Halves @low_halves(%Words %words)
  %unsigned = call %Bytes @narrowed(%Halves %halves)
  %sign_bits = and %Bytes %signs, splat (i8 8)
  %codes = or %Bytes %unsigned, %sign_bits
  %apart = bitcast %Bytes %codes to <16 x i16>
  %odd = lshr <16 x i16> %apart, splat (i16 4)
  %both = or <16 x i16> %apart, %odd
  %pairs = trunc <16 x i16> %both to <16 x i8>
  store <16 x i8> %pairs, ptr %to, align 1
  ret void
}

; For values that fit a byte. Saying so lets a saturating instruction do it with no mask.
define internal %Bytes @narrowed(%Halves %halves) {
  %above = call %Halves @llvm.smax(%Halves %halves, %Halves splat (i16 -128))
  %within = call %Halves @llvm.smin(%Halves %above, %Halves splat (i16 127))
  %bytes = trunc %Halves %within to %Bytes
  ret %Bytes %bytes
}
