// `mma.sync`: one warp multiplies 16 *tall* rows by 8 *wide* ones, over 32 bytes of K, in kMath.
// Before it come the helpers that bring its operands from shared memory.

// Hides how an offset or an address was made. Otherwise the compiler makes it again in every step.
INLINE u32 kept(u32 value) {
  asm("" : "+r"(value));
  return value;
}
INLINE const char* kept(const char* address) {
  asm("" : "+l"(address));
  return address;
}

// Each 8 lanes name 8 rows of 16 bytes, which the warp receives in one word a lane.
INLINE void load_fragments(u32 (&words)[4], const u8* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(static_cast<u32>(__cvta_generic_to_shared(row)))
               : "memory");
}

// Four E8M0 scales of 1.
constexpr u32 kUnitScales = 0x7F7F7F7F;

// In a lane, `sums` are those of tall rows g and g + 8 by wide rows 2t and 2t + 1, where g is its
// quad and t its place in that.
//
// From sm_120 on, FP8 and FP4 take scales, from the low byte up. A quad's first two lanes give
// those of its tall rows, and its first those of its wide one. FP8 uses that form even with no
// scales, since GeForce cards run the plain one at half the rate.
INLINE void multiply_add(float (&sums)[4], const u32 (&tall)[4], const u32* wide,
                         u32 tall_scales = kUnitScales, u32 wide_scales = kUnitScales) {
#define MMA(form, scales)                                                                     \
  asm("mma.sync.aligned." form " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3}" scales \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                            \
      : "r"(tall[0]), "r"(tall[1]), "r"(tall[2]), "r"(tall[3]), "r"(wide[0]), "r"(wide[1]),   \
        "r"(tall_scales), "r"(wide_scales))
#define SCALED(shape, kind, types) \
  MMA(shape ".row.col.kind::" kind ".block_scale.scale_vec::" types, ", %10, {0,0}, %11, {0,0};")
  if constexpr (kMath == f16) {
    MMA("m16n8k16.row.col.f32.f16.f16.f32", ";");
  } else if constexpr (kMath == bf16) {
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", ";");
  } else if constexpr (kMath == e4m3 && __CUDA_ARCH__ < 1200) {
    MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", ";");
  } else if constexpr (kMath == e4m3) {
    SCALED("m16n8k32", "mxf8f6f4", "1X.f32.e4m3.e4m3.f32.ue8m0");
  } else if constexpr (A::kIsNvfp4) {
    SCALED("m16n8k64", "mxf4nvf4", "4X.f32.e2m1.e2m1.f32.ue4m3");
  } else {
    SCALED("m16n8k64", "mxf4nvf4", "2X.f32.e2m1.e2m1.f32.ue8m0");
  }
#undef SCALED
#undef MMA
}
