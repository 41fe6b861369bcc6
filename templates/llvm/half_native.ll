; f16 conversions, for a target that has instructions for them.

define internal <16 x float> @from_half(<16 x i16> %bits) {
  %halves = bitcast <16 x i16> %bits to <16 x half>
  %values = fpext <16 x half> %halves to <16 x float>
  ret <16 x float> %values
}

; From a dealt unit, to its bits in order.
define internal %Halves @to_half(%Unit %values) {
  %halves = fptrunc %Unit %values to <32 x half>
  %dealt = bitcast <32 x half> %halves to %Halves
  %in_order = shufflevector %Halves %dealt, %Halves poison, %Words <
    i32 0, i32 8, i32 1, i32 9, i32 2, i32 10, i32 3, i32 11,
    i32 4, i32 12, i32 5, i32 13, i32 6, i32 14, i32 7, i32 15,
    i32 16, i32 24, i32 17, i32 25, i32 18, i32 26, i32 19, i32 27,
    i32 20, i32 28, i32 21, i32 29, i32 22, i32 30, i32 23, i32 31>
  ret %Halves %in_order
}
