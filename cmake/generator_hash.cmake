# Writes OUTPUT, a source file that holds a hash of the files in SOURCES. It is in each cache key, so a
# changed generator never meets an older one's binaries. Nothing of this host enters it, not even a
# path, so a folder that one machine prewarms serves the same release on any other.
set(hashes "")
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 32 hash)
file(WRITE ${OUTPUT} "#include \"codegen/plan.hpp\"
std::string_view blockjit::generator_hash() { return \"${hash}\"; }
")
