; The order of a unit's lanes. Each run of 16 elements is *dealt* into its 8 even ones and then its
; 8 odd ones. Two neighbours of a narrow type then share a lane of two registers, so widening and
; narrowing take a shift and a mask, and no shuffle.

define internal %Words @lane_elements() {
  ret %Words <i32 0, i32 2, i32 4, i32 6, i32 8, i32 10, i32 12, i32 14,
              i32 1, i32 3, i32 5, i32 7, i32 9, i32 11, i32 13, i32 15,
              i32 16, i32 18, i32 20, i32 22, i32 24, i32 26, i32 28, i32 30,
              i32 17, i32 19, i32 21, i32 23, i32 25, i32 27, i32 29, i32 31>
}

define internal %Unit @deal(%Unit %in_order) {
  %dealt = shufflevector %Unit %in_order, %Unit poison, %Words <
    i32 0, i32 2, i32 4, i32 6, i32 8, i32 10, i32 12, i32 14,
    i32 1, i32 3, i32 5, i32 7, i32 9, i32 11, i32 13, i32 15,
    i32 16, i32 18, i32 20, i32 22, i32 24, i32 26, i32 28, i32 30,
    i32 17, i32 19, i32 21, i32 23, i32 25, i32 27, i32 29, i32 31>
  ret %Unit %dealt
}

define internal %Unit @in_order(%Unit %dealt) {
  %in_order = shufflevector %Unit %dealt, %Unit poison, %Words <
    i32 0, i32 8, i32 1, i32 9, i32 2, i32 10, i32 3, i32 11,
    i32 4, i32 12, i32 5, i32 13, i32 6, i32 14, i32 7, i32 15,
    i32 16, i32 24, i32 17, i32 25, i32 18, i32 26, i32 19, i32 27,
    i32 20, i32 28, i32 21, i32 29, i32 22, i32 30, i32 23, i32 31>
  ret %Unit %in_order
}

; From all 16 even elements and all 16 odd ones. This only renames registers.
define internal %Unit @join(<16 x float> %even, <16 x float> %odd) {
  %dealt = shufflevector <16 x float> %even, <16 x float> %odd, %Words <
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23,
    i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15,
    i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  ret %Unit %dealt
}

define internal %Pairs @evens(%Words %dealt) {
  %even = shufflevector %Words %dealt, %Words poison, %Pairs <
    i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7,
    i32 16, i32 17, i32 18, i32 19, i32 20, i32 21, i32 22, i32 23>
  ret %Pairs %even
}

define internal %Pairs @odds(%Words %dealt) {
  %odd = shufflevector %Words %dealt, %Words poison, %Pairs <
    i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15,
    i32 24, i32 25, i32 26, i32 27, i32 28, i32 29, i32 30, i32 31>
  ret %Pairs %odd
}

; The low half of each word of `first`, and the high half of each of `second`.
define internal %Halves @blend(%Pairs %first, %Pairs %second) {
  %low = and %Pairs %first, splat (i32 u0xFFFF)
  %high = and %Pairs %second, splat (i32 u0xFFFF0000)
  %both = or %Pairs %low, %high
  %halves = bitcast %Pairs %both to %Halves
  ret %Halves %halves
}

; The low 16 bits of each element, in order.
define internal %Halves @low_halves(%Words %dealt) {
  %even = call %Pairs @evens(%Words %dealt)
  %odd = call %Pairs @odds(%Words %dealt)
  %raised = shl %Pairs %odd, splat (i32 16)
  %halves = call %Halves @blend(%Pairs %even, %Pairs %raised)
  ret %Halves %halves
}

define internal %Halves @high_halves(%Words %dealt) {
  %even = call %Pairs @evens(%Words %dealt)
  %odd = call %Pairs @odds(%Words %dealt)
  %lowered = lshr %Pairs %even, splat (i32 16)
  %halves = call %Halves @blend(%Pairs %lowered, %Pairs %odd)
  ret %Halves %halves
}
