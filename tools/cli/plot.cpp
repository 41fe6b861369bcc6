#include "tools/cli/plot.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>

#include "codegen/fail.hpp"
#include "codegen/text.hpp"
#include "runtime/cache/atomic_file.hpp"
#include "runtime/measure/timing.hpp"
#include "tools/cli/shown.hpp"

namespace blockjit::cli {
namespace {

constexpr int kWidth = 860;
constexpr int kPanelHeight = 500;
constexpr int kLeft = 70;
constexpr int kRight = 680;
constexpr int kTop = 66;
constexpr int kBottom = 430;

/// How a line and its label are drawn.
struct Style {
  const char* colour;
  double width = 1.2;
  const char* dashes = "none";
  const char* weight = "normal";
};

constexpr Style kPlanned{.colour = "#0057b8", .width = 4, .weight = "bold"};
constexpr Style kTuned{.colour = "#d55e00", .width = 4, .weight = "bold"};
constexpr Style kRoofline{.colour = "#222", .width = 1.5, .dashes = "8 5"};
/// Muted, so that the choice stands out. There are no more lines for single variants than these.
constexpr std::array kVariantStyles{Style{.colour = "#777"}, Style{.colour = "#4f9478"},
                                    Style{.colour = "#a8739a"}, Style{.colour = "#a88a4a"}};

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    if (c == '&' || c == '<' || c == '>') {
      safe += fmt::format("&#{};", static_cast<int>(c));
    } else {
      safe += c >= ' ' && c <= '~' ? c : '?';
    }
  }
  return safe;
}

/// A logarithmic one, with a margin at each end.
class Axis {
 public:
  Axis(double least, double most, double from, double to)
      : least_(least / 1.2), most_(most * 1.2), from_(from), to_(to) {}

  double operator()(double value) const {
    return from_ + (to_ - from_) * std::log(value / least_) / std::log(most_ / least_);
  }

  [[nodiscard]] std::vector<double> round_values() const {
    const std::vector<int> steps =
        most_ > 8 * least_ ? std::vector{1, 2, 5} : std::vector{1, 2, 3, 4, 5, 6, 8};
    std::vector<double> values;
    for (int power = static_cast<int>(std::floor(std::log10(least_))); std::pow(10, power) < most_;
         ++power) {
      for (const int step : steps) values.push_back(step * std::pow(10, power));
    }
    std::erase_if(values, [&](double value) { return value < least_ || value > most_; });
    return values;
  }

 private:
  double least_, most_, from_, to_;
};

/// Speed by M.
using Line = std::map<std::int64_t, double>;

double speed_of(const Measurement& row) { return row.gflops > 0 ? row.gflops : row.gbps; }

Line roofline_of(const Panel& panel) {
  std::map<std::int64_t, measure::Series> ceilings;
  for (const Measurement& row : panel.rows) ceilings[row.m].push_back(speed_of(row) / row.roofline);
  Line line;
  for (const auto& [m, values] : ceilings) line[m] = measure::median(values);
  return line;
}

/// The speeds of the rows that pass `is_wanted`.
template <typename Predicate>
Line line_of(const Panel& panel, Predicate is_wanted) {
  Line line;
  for (const Measurement& row : panel.rows) {
    if (std::invoke(is_wanted, row)) line[row.m] = speed_of(row);
  }
  return line;
}

/// Every variant, in order of its best speed relative to the chosen variant at the same M. So any
/// that beats the choice comes first, and then those that are chosen somewhere.
std::vector<std::string> ranked_variants(const Panel& panel) {
  const Line chosen = line_of(panel, &Measurement::chosen);
  std::vector<std::string> names;
  std::map<std::string, double> best;
  for (const Measurement& row : panel.rows) {
    if (!best.contains(row.variant)) names.push_back(row.variant);
    const double ratio = chosen.contains(row.m) ? speed_of(row) / chosen.at(row.m) : 1;
    best[row.variant] = std::max(best[row.variant], ratio);
  }
  std::ranges::sort(names, std::greater(), [&](const std::string& name) { return best.at(name); });
  return names;
}

struct Curve {
  std::string name;
  Line line;
  Style style;
};

/// What a panel shows.
struct Selection {
  std::vector<Curve> curves;  ///< From back to front. The last is what a handle runs.
  std::string caption;
};

Selection selection_of(const Panel& panel) {
  const Line roofline = roofline_of(panel);
  Selection shown{.curves = {{.name = "roofline", .line = roofline, .style = kRoofline}},
                  .caption = "The roofline estimates the device's limit."};

  // Without --variants there is one row for each M, and nothing to compare the choice with.
  if (panel.rows.size() > roofline.size()) {
    const std::vector<std::string> names = ranked_variants(panel);
    const std::size_t count = std::min(names.size(), kVariantStyles.size());
    for (std::size_t i = 0; i < count; ++i) {
      const auto is_its = [&](const Measurement& row) { return row.variant == names[i]; };
      shown.curves.push_back(
          {.name = names[i], .line = line_of(panel, is_its), .style = kVariantStyles[i]});
    }
    shown.caption +=
        count == names.size()
            ? " Every variant is shown."
            : fmt::format(" Shown are the {} of {} variants that do best against the choice.",
                          count, names.size());
  }

  const Line planned = line_of(panel, &Measurement::planned);
  const Line chosen = line_of(panel, &Measurement::chosen);
  if (panel.is_pinned) {
    shown.curves.push_back({.name = "pinned variant", .line = chosen, .style = kPlanned});
  } else {
    // Where tuning replaced the planner's choice, only --variants times that choice.
    if (planned.size() == chosen.size())
      shown.curves.push_back({.name = "planner's choice", .line = planned, .style = kPlanned});
    if (planned != chosen)
      shown.curves.push_back({.name = "tuned choice", .line = chosen, .style = kTuned});
  }
  std::erase_if(shown.curves, [](const Curve& curve) { return curve.line.empty(); });

  if (const auto noisy = std::ranges::count(panel.rows, true, &Measurement::noisy); noisy != 0)
    shown.caption +=
        fmt::format(" Noisy: {} of {}.", noisy, counted(std::ssize(panel.rows), "timing"));
  return shown;
}

Axis speed_axis(const std::vector<Curve>& curves) {
  measure::Series speeds;
  for (const Curve& curve : curves) {
    for (const auto& [m, speed] : curve.line) speeds.push_back(speed);
  }
  return {std::ranges::min(speeds), std::ranges::max(speeds), kBottom, kTop};
}

class Drawing {
 public:
  Drawing(const Panel& panel, const Selection& shown)
      : x_(panel.rows.front().m, panel.rows.back().m, kLeft, kRight), y_(speed_axis(shown.curves)) {
    label(kLeft, 26, panel.title, R"(font-size="14" font-weight="bold")");
    label(kLeft, 45, panel.setting, R"(fill="#555")");
    label(kLeft, kBottom + 57, shown.caption, R"(font-size="11" fill="#555")");
    draw_axes(shown.curves.front().line,
              panel.rows.front().gflops > 0 ? "GFLOP/s, log scale" : "GB/s, log scale");
    for (const Curve& curve : shown.curves) draw_curve(curve);
    label_curves(shown.curves);
    label_choices(panel.rows, shown.curves.back().style);
  }

  std::string svg;

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> element, Args&&... args) {
    svg += fmt::format(element, std::forward<Args>(args)...) + '\n';
  }

  void label(double x, double y, std::string_view text, std::string_view style) {
    add(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", x, y, style, escaped(text));
  }

  void draw_axes(const Line& sampled, const char* unit) {
    constexpr const char* kCentred = R"(text-anchor="middle")";
    for (const auto& [m, speed] : sampled) {
      add(R"(<path d="M{:.1f} {}v4" stroke="#555"/>)", x_(m), kBottom);
      label(x_(m), kBottom + 17, std::to_string(m), kCentred);
    }
    for (const double speed : y_.round_values()) {
      add(R"(<path d="M{} {:.1f}H{}" stroke="#eee"/>)", kLeft, y_(speed), kRight);
      label(kLeft - 7, y_(speed) + 4, fmt::format("{:g}", speed), R"(text-anchor="end")");
    }
    add(R"(<path d="M{} {}V{}H{}" fill="none" stroke="#555"/>)", kLeft, kTop, kBottom, kRight);
    label((kLeft + kRight) / 2.0, kBottom + 36, "M, the batch size", kCentred);
    label(-(kTop + kBottom) / 2.0, 18, unit,
          R"svg(text-anchor="middle" transform="rotate(-90)")svg");
  }

  void draw_curve(const Curve& curve) {
    const Style& style = curve.style;
    std::string points;
    for (const auto& [m, speed] : curve.line)
      points += fmt::format("{:.1f},{:.1f} ", x_(m), y_(speed));
    add(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="{}" stroke-dasharray="{}"/>)",
        points, style.colour, style.width, style.dashes);
    for (const auto& [m, speed] : curve.line) {
      add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}" fill="{}"><title>{}: {:.4g}</title></circle>)",
          x_(m), y_(speed), style.width + 1, style.colour, escaped(curve.name), speed);
    }
  }

  /// Names each curve at its right end. Names that would overlap move down, and a thin leader
  /// joins each to its curve.
  void label_curves(std::vector<Curve> curves) {
    constexpr double kSpacing = 16;
    std::ranges::sort(curves, std::greater(),
                      [](const Curve& curve) { return curve.line.rbegin()->second; });
    double room_below = kSpacing * static_cast<double>(curves.size());
    double y = 0;
    for (const Curve& curve : curves) {
      const auto [m, speed] = *curve.line.rbegin();
      room_below -= kSpacing;
      y = std::min(std::max(y_(speed), y + kSpacing), kBottom - room_below);
      add(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}" stroke-width="0.6"/>)", x_(m) + 7,
          y_(speed), x_(m) + 30, y, curve.style.colour);
      label(x_(m) + 34, y + 4, curve.name,
            fmt::format(R"(fill="{}" font-weight="{}")", curve.style.colour, curve.style.weight));
    }
  }

  /// Names the chosen variant at each M where it changes. Speed mostly rises with M, so a name goes
  /// above its point and to the left, or below it if the axis or another name is in the way.
  void label_choices(const std::vector<Measurement>& rows, const Style& style) {
    constexpr double kLetterWidth = 7;
    std::string previous;
    double taken_above = kLeft;  // Above the line, there is room only to the right of this.
    for (const Measurement& row : rows) {
      if (!row.chosen || row.variant == previous) continue;
      previous = row.variant;
      const double width = kLetterWidth * static_cast<double>(row.variant.size());
      const double right = x_(row.m) + 6;
      const bool is_above = right - width > taken_above;
      const double left = std::max(kLeft + 4.0, right - width);
      if (is_above) taken_above = right;
      const double y = y_(speed_of(row)) + (is_above ? -11 : 20);
      const std::string text = R"(text-anchor="middle" font-size="11" )";
      // A white outline keeps it legible where it crosses a line.
      label(left + width / 2, y, row.variant,
            text + R"(stroke="#fff" stroke-width="4" stroke-linejoin="round")");
      label(left + width / 2, y, row.variant, text + fmt::format(R"(fill="{}")", style.colour));
    }
  }

  Axis x_;
  Axis y_;
};

[[noreturn]] void refuse(const std::filesystem::path& path, const std::string& cause) {
  fail(ErrorCode::system, "cannot write {}: {}", path.string(), cause);
}

}  // namespace

void check_plot_path(const std::filesystem::path& path) {
  if (lower_case(path.extension().string()) != ".svg") {
    fail(ErrorCode::invalid_argument, "--plot is {}, but must end in .svg", quote(path.string()));
  }
  if (is_directory(path)) refuse(path, "it is a folder");
  if (::access(absolute(path).parent_path().c_str(), W_OK) != 0) {
    refuse(path, std::generic_category().message(errno));
  }
}

void write_plot(const std::filesystem::path& path, const std::vector<Panel>& panels) try {
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="sans-serif" font-size="12">)"
      "\n"
      R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
      "\n",
      kWidth, kPanelHeight * panels.size());
  for (std::size_t i = 0; i < panels.size(); ++i) {
    svg += fmt::format("<g transform=\"translate(0 {})\">\n{}</g>\n", i * kPanelHeight,
                       Drawing(panels[i], selection_of(panels[i])).svg);
  }
  write_atomically(path, svg + "</svg>\n");
} catch (const std::system_error& error) {
  refuse(path, error.code().message());
}

}  // namespace blockjit::cli
