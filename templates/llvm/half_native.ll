; f16 conversions, for a target that has instructions for them.

define internal %Unit @from_half(%Halves %bits) {
  %halves = bitcast %Halves %bits to <32 x half>
  %values = fpext <32 x half> %halves to %Unit
  ret %Unit %values
}

define internal %Halves @to_half(%Unit %values) {
  %halves = fptrunc %Unit %values to <32 x half>
  %bits = bitcast <32 x half> %halves to %Halves
  ret %Halves %bits
}
