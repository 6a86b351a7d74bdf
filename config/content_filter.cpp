#include "config/content_filter.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include "config/limits.hpp"
#include "config/text.hpp"

namespace blaster {
namespace {

using Filter = std::shared_ptr<const ContentFilter>;

constexpr std::size_t kMaxPatternBytes = 4 * kKiB;
constexpr int kMaxPatternSteps = 1'000;  // At worst, RE2 takes each of them for each byte.
constexpr std::size_t kMaxMatchSteps = 32 * kMiB;

// Every ContentFilter is one of these.
class JudgingFilter : public ContentFilter {
 public:
  virtual Result<bool> judge(std::string_view content) const { return accepts(content); }
  virtual std::size_t steps_per_byte() const { return 0; }
};

class RegexFilter final : public JudgingFilter {
 public:
  explicit RegexFilter(std::string_view pattern) : pattern_{pattern, options()} {}

  bool accepts(std::string_view content) const override {
    return RE2::FullMatch(content, pattern_);
  }

  Result<bool> judge(std::string_view content) const override {
    const auto most = kMaxMatchSteps / steps_per_byte();
    if (content.size() <= most) return accepts(content);
    return Error{Code::too_large,
                 fmt::format("it has {} bytes, and this GnuRegexFilter's pattern is tried on at "
                             "most {}; use a shorter pattern, or add a ContentLenFilter",
                             content.size(), most)};
  }

  std::size_t steps_per_byte() const override {
    return static_cast<std::size_t>(pattern_.ProgramSize());
  }

  Fault fault() const {
    if (pattern_.error_code() == RE2::ErrorPatternTooLarge ||
        pattern_.ProgramSize() > kMaxPatternSteps) {
      return Error{Code::too_large,
                   "GnuRegexFilter's pattern is too complex; use smaller {counts}"};
    }
    if (pattern_.ok()) return std::nullopt;
    return Error{Code::bad_request,
                 fmt::format("GnuRegexFilter's pattern is not valid ({}); use RE2's syntax, which "
                             "has no back references or lookaround",
                             pattern_.error())};
  }

 private:
  static RE2::Options options() {
    RE2::Options options;
    options.set_encoding(RE2::Options::EncodingLatin1);  // Content is any bytes.
    options.set_log_errors(false);
    options.set_never_capture(true);
    options.set_max_mem(kMiB);
    return options;
  }

  RE2 pattern_;
};

class LengthFilter final : public JudgingFilter {
 public:
  explicit LengthFilter(std::size_t most) : most_{most} {}
  bool accepts(std::string_view content) const override { return content.size() <= most_; }

 private:
  std::size_t most_;
};

class XPathFilter final : public JudgingFilter {
 public:
  explicit XPathFilter(std::shared_ptr<const XPath> query) : query_{std::move(query)} {}
  bool accepts(std::string_view content) const override {
    const auto verdict = judge(content);
    return verdict && *verdict;
  }

  Result<bool> judge(std::string_view content) const override {
    auto verdict = query_->matches_document(content);
    if (verdict) return verdict;
    return Error{Code::too_large, "XPathFilter cannot search it: " + verdict.error().message};
  }

  std::size_t steps_per_byte() const override { return 32; }

 private:
  std::shared_ptr<const XPath> query_;
};

Result<Filter> regex_filter(std::string_view pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    return Error{
        Code::too_large,
        fmt::format("GnuRegexFilter's pattern has {} bytes and the limit is {}; shorten it",
                    pattern.size(), kMaxPatternBytes)};
  }
  auto filter = std::make_shared<RegexFilter>(pattern);
  if (auto fault = filter->fault()) return *fault;
  return Filter{std::move(filter)};
}

Result<Filter> length_filter(std::string_view query) {
  const auto most = text::number<std::size_t>(query);
  if (!most) {
    return Error{Code::bad_request, "ContentLenFilter takes a number of bytes, such as 8000"};
  }
  return Filter{std::make_shared<LengthFilter>(*most)};
}

}  // namespace

Result<bool> judge_content(const ContentFilter& filter, std::string_view content) {
  return static_cast<const JudgingFilter&>(filter).judge(content);
}

std::size_t judging_steps(const ContentFilter& filter, std::size_t size) {
  return static_cast<const JudgingFilter&>(filter).steps_per_byte() * size;
}

Result<Filter> ContentFilter::compile(std::string_view type, std::string_view query) {
  if (type == "GnuRegexFilter") return regex_filter(query);
  if (type == "ContentLenFilter") return length_filter(text::trim(query));
  if (type == "XPathFilter") {
    auto xpath = XPath::compile(query, XPath::Subject::content);
    if (!xpath) return xpath.error();
    return Filter{std::make_shared<XPathFilter>(*xpath)};
  }
  return Error{Code::bad_request,
               fmt::format("the filter type '{}' is not offered; use GnuRegexFilter, "
                           "ContentLenFilter or XPathFilter",
                           type.substr(0, kMaxNameBytes))};
}

}  // namespace blaster
