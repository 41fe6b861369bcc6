#pragma once

// The build and the wheel take their version from these three lines.
#define BLOCKJIT_VERSION_MAJOR 0
#define BLOCKJIT_VERSION_MINOR 1
#define BLOCKJIT_VERSION_PATCH 0

/// One number for `#if`: 1.2.3 is 10203.
#define BLOCKJIT_VERSION \
  (BLOCKJIT_VERSION_MAJOR * 10000 + BLOCKJIT_VERSION_MINOR * 100 + BLOCKJIT_VERSION_PATCH)

#define BLOCKJIT_QUOTE_VERSION(major, minor, patch) #major "." #minor "." #patch
#define BLOCKJIT_EXPAND_VERSION(major, minor, patch) BLOCKJIT_QUOTE_VERSION(major, minor, patch)
/// Text such as "1.2.3".
#define BLOCKJIT_VERSION_STRING \
  BLOCKJIT_EXPAND_VERSION(BLOCKJIT_VERSION_MAJOR, BLOCKJIT_VERSION_MINOR, BLOCKJIT_VERSION_PATCH)
