// fmt's out-of-line part, compiled once. Its shared library would be a run-time dependency, and its
// header-only mode adds 5 seconds to every file that formats anything.

#include <fmt/format-inl.h>

template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl<char>(locale_ref) -> char;
template auto fmt::detail::dragonbox::to_decimal(float) noexcept -> decimal_fp<float>;
template auto fmt::detail::dragonbox::to_decimal(double) noexcept -> decimal_fp<double>;
template auto fmt::detail::locale_ref::get<std::locale>() const -> std::locale;
