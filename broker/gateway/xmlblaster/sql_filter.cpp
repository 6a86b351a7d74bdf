#include "broker/gateway/xmlblaster/sql_filter.hpp"

#include <variant>

#include "broker/base/lookup.hpp"
#include "broker/gateway/xmlblaster/error.hpp"
#include "broker/gateway/xmlblaster/markup.hpp"
#include "broker/gateway/xmlblaster/qos_extension.hpp"
#include "config/content_filter.hpp"
#include "config/text.hpp"

namespace blaster::xmlblaster {

// Null, a truth, a number or text. A long double holds every `long` exactly where it can.
using SqlValue = std::variant<std::monostate, bool, long double, std::string_view>;

struct SqlFilter::Term {
  enum class Kind : char { constant, text, property, unary, chain, comparison, match, is_null };

  Kind kind{};
  // The text or the property's name. For a chain, the operator before each operand but the first.
  // For a comparison, the orders that make it true, of `<`, `=` and `>`; it takes the first operand
  // against each of the others, and is true if any is.
  std::string text;
  std::vector<Term> operands;
  SqlValue constant;
  std::shared_ptr<const ContentFilter> pattern;
};

namespace {

using Term = SqlFilter::Term;
using TermKind = Term::Kind;

constexpr std::size_t kMaxConditionBytes = 8 * kKiB;
constexpr int kMaxSqlNesting = 64;
constexpr std::size_t kMaxSqlPatterns = 16;
constexpr std::size_t kMaxSqlSteps = 64 * kMiB;

bool is_sql_digit(char c) { return c >= '0' && c <= '9'; }
bool is_sql_letter(char c) {
  const auto lower = text::lower(c);
  return (lower >= 'a' && lower <= 'z') || c == '_' || c == '$' || (c & 0x80) != 0;
}

std::optional<long double> sql_number(std::string_view written) {
  if (const auto whole = text::number<std::int64_t>(written)) return *whole;
  return text::number<double>(written);
}

// RE2 reads bytes here, so `_` is one UTF-8 character's.
std::string like_as_regex(std::string_view pattern, std::string_view escape) {
  std::string regex = "(?s)";
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const bool escaped = escape.size() == 1 && pattern[at] == escape[0] && at + 1 < pattern.size();
    const char c = pattern[escaped ? ++at : at];
    regex += !escaped && c == '%'   ? ".*"
             : !escaped && c == '_' ? R"([^\x80-\xbf][\x80-\xbf]*)"
                                    : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return regex;
}

Term term_of(TermKind kind, std::string text, Term first) {
  Term term{kind, std::move(text)};
  term.operands.push_back(std::move(first));
  return term;
}

class SqlParser {
 public:
  explicit SqlParser(std::string_view condition) : rest_{condition} { advance(); }

  Term whole() {
    auto term = disjunction();
    if (!token_.empty()) fail("an operator");
    return term;
  }
  std::size_t steps_per_byte = 0;
  std::size_t patterns = 0;

 private:
  [[noreturn]] void fail(std::string_view expected) const {
    throw XmlBlasterError{codes::kIllegalArgument, "Sql92Filter's condition needs {} {}", expected,
                          token_.empty() ? "at its end" : "in place of " + cite(token_)};
  }

  std::size_t token_size() const {
    const auto span = [this](auto&& belongs) {
      std::size_t size = 1;
      while (size < rest_.size() && belongs(rest_[size], rest_[size - 1])) ++size;
      return size;
    };
    const char first = rest_.front();
    if (first == '\'') {
      bool open = true;
      return span([&](char c, char /*before*/) { return c == '\'' ? (open = !open, true) : open; });
    }
    if (is_sql_letter(first)) {
      return span([](char c, char /*before*/) {
        return is_sql_letter(c) || is_sql_digit(c) || c == '.' || c == ':';
      });
    }
    if (is_sql_digit(first) || first == '.') {
      return span([](char c, char before) {
        return is_sql_digit(c) || c == '.' || text::lower(c) == 'e' ||
               ((c == '-' || c == '+') && text::lower(before) == 'e');
      });
    }
    constexpr std::array<std::string_view, 5> kPairs{"<>", "!=", "<=", ">=", "=>"};
    return holds(kPairs, rest_.substr(0, 2)) ? 2 : 1;
  }

  std::string_view advance() {
    rest_ = text::trim(rest_);
    const auto next = rest_.substr(0, rest_.empty() ? 0 : token_size());
    rest_.remove_prefix(next.size());
    ++steps_per_byte;
    return std::exchange(token_, next);
  }

  bool accept(std::string_view word) {
    if (!text::same_letters(token_, word)) return false;
    advance();
    return true;
  }
  void expect(std::string_view word) {
    if (!accept(word)) fail(word);
  }

  std::string quoted() {
    if (!token_.starts_with('\'') || std::ranges::count(token_, '\'') % 2 != 0) fail("'text'");
    const auto written = advance();
    std::string text;
    for (std::size_t at = 1; at + 1 < written.size(); at += written[at] == '\'' ? 2 : 1) {
      text += written[at];
    }
    return text;
  }

  Term nested(Term (SqlParser::*inner)()) {
    if (++depth_ > kMaxSqlNesting) fail("less nesting");
    auto term = (this->*inner)();
    --depth_;
    return term;
  }

  Term chain(std::initializer_list<std::string_view> operators, Term (SqlParser::*operand)()) {
    auto term = term_of(TermKind::chain, "", (this->*operand)());
    while (
        std::ranges::any_of(operators, [this](auto o) { return text::same_letters(token_, o); })) {
      term.text += text::lower(advance().front());
      term.operands.push_back((this->*operand)());
    }
    return term.text.empty() ? std::move(term.operands.front()) : std::move(term);
  }

  Term disjunction() { return chain({"OR"}, &SqlParser::conjunction); }
  Term conjunction() { return chain({"AND"}, &SqlParser::negation); }
  Term negation() {
    return accept("NOT") ? term_of(TermKind::unary, "!", nested(&SqlParser::negation))
                         : predicate();
  }
  Term sum() { return chain({"+", "-"}, &SqlParser::product); }
  Term product() { return chain({"*", "/"}, &SqlParser::factor); }

  Term compared(Term left, std::string orders) {
    auto term = term_of(TermKind::comparison, std::move(orders), std::move(left));
    term.operands.push_back(sum());
    return term;
  }

  Term predicate() {
    auto left = sum();
    for (const auto* written : {"=", "<>", "<", ">", "<=", ">=", "=>", "!="}) {
      if (accept(written)) return compared(std::move(left), written[0] == '!' ? "<>" : written);
    }
    const bool is = accept("IS");
    const bool negated = accept("NOT");
    if (is) expect("NULL");
    auto term =
        is ? term_of(TermKind::is_null, "", std::move(left)) : test(std::move(left), negated);
    return negated ? term_of(TermKind::unary, "!", std::move(term)) : std::move(term);
  }

  Term test(Term left, bool required) {
    if (accept("BETWEEN")) {
      auto term = term_of(TermKind::comparison, "b", std::move(left));
      term.operands.push_back(sum());
      expect("AND");
      term.operands.push_back(sum());
      return term;
    }
    if (accept("IN")) {
      expect("(");
      auto term = compared(std::move(left), "=");
      while (accept(",")) term.operands.push_back(sum());
      expect(")");
      return term;
    }
    if (accept("REGEX")) return matching(std::move(left), quoted());
    if (accept("LIKE")) {
      const auto pattern = quoted();
      return matching(std::move(left), like_as_regex(pattern, accept("ESCAPE") ? quoted() : ""));
    }
    if (required) fail("BETWEEN, IN, LIKE or REGEX");
    return left;
  }

  Term matching(Term left, const std::string& regex) {
    if (++patterns > kMaxSqlPatterns) {
      throw XmlBlasterError{codes::kTooLarge, "a query's Sql92Filters may have {} patterns",
                            kMaxSqlPatterns};
    }
    const auto pattern = ContentFilter::compile("GnuRegexFilter", regex);
    if (!pattern) throw XmlBlasterError{pattern.error()};
    auto term = term_of(TermKind::match, "", std::move(left));
    term.pattern = *pattern;
    // The text may be the condition's own.
    const auto& subject = term.operands[0];
    steps_per_byte +=
        judging_steps(**pattern, subject.kind == TermKind::text ? subject.text.size() + 1 : 1);
    return term;
  }

  Term factor() {
    if (accept("-")) return term_of(TermKind::unary, "-", nested(&SqlParser::factor));
    if (accept("+")) return nested(&SqlParser::factor);
    if (accept("(")) {
      auto term = nested(&SqlParser::disjunction);
      expect(")");
      return term;
    }
    if (token_.starts_with('\'')) return {TermKind::text, quoted()};
    if (accept("NULL")) return {};
    for (const bool truth : {false, true}) {
      if (accept(truth ? "TRUE" : "FALSE")) return {.constant = truth};
    }
    if (!token_.empty() && is_sql_letter(token_.front())) {
      for (const auto* word : {"AND", "OR", "NOT", "IS", "IN", "LIKE", "REGEX", "BETWEEN"}) {
        if (text::same_letters(token_, word)) fail("a value");
      }
      return {TermKind::property, std::string{advance()}};
    }
    const auto number = sql_number(token_);
    if (!number) fail("a value");
    advance();
    return {.constant = *number};
  }

  std::string_view rest_;
  std::string_view token_;  // Empty at the end.
  int depth_ = 0;
};

// As in xmlBlaster, and unlike SQL, a condition is true or false and never unknown.
class SqlEvaluation {
 public:
  explicit SqlEvaluation(const Message& message) : headers_{message.fields().headers} {
    const auto& options = message.envelope->options;
    try {
      if (options) forms_ = binary::decode<QosExtension>(options->opaque).forms;
    } catch (const binary::Malformed&) {
      forms_.clear();  // Then all are text.
    }
  }

  SqlValue of(const Term& term) const {
    switch (term.kind) {
      case TermKind::constant:
        return term.constant;
      case TermKind::text:
        return std::string_view{term.text};
      case TermKind::property:
        return property(term.text);
      case TermKind::unary:
        return term.text == "!" ? SqlValue{!is_true(of(term.operands[0]))}
                                : combine(0.0L, '-', of(term.operands[0]));
      case TermKind::chain:
        return chain(term);
      case TermKind::comparison:
        return comparison(term);
      case TermKind::match:
        return match(term);
      case TermKind::is_null:
        return of(term.operands[0]).index() == 0;
    }
    return {};
  }

 private:
  SqlValue property(std::string_view name) const {
    std::optional<std::string_view> value;
    for_each_header(headers_, [&](std::string_view header, std::string_view text) {
      if (header == name) value = text;
    });
    const auto form = std::ranges::find(forms_, name, &PropertyForm::name);
    const auto type = form != forms_.end() ? text::lower(form->type) : "";
    if (!value || type == "null") return {};
    if (type == "boolean") return says_true(*value);
    constexpr std::array kNumbers{"int", "integer", "long", "short", "byte", "float", "double"};
    if (!holds(kNumbers, type)) return *value;
    const auto number = sql_number(text::trim(*value));
    return number ? SqlValue{*number} : SqlValue{};
  }

  static bool is_true(const SqlValue& value) { return value == SqlValue{true}; }

  static SqlValue combine(const SqlValue& left, char how, const SqlValue& right) {
    if (how == 'a') return is_true(left) && is_true(right);
    if (how == 'o') return is_true(left) || is_true(right);
    const auto* a = std::get_if<long double>(&left);
    const auto* b = std::get_if<long double>(&right);
    if (a == nullptr || b == nullptr || (how == '/' && *b == 0)) return {};
    return how == '+' ? *a + *b : how == '-' ? *a - *b : how == '*' ? *a * *b : *a / *b;
  }

  // Null and NaN equal nothing. Values of different kinds are unequal, and in no order.
  static bool compare(const SqlValue& left, std::string_view orders, const SqlValue& right) {
    if (left.index() == 0 || left.index() != right.index()) return orders == "<>";
    const auto* order = left < right ? "<" : left > right ? ">" : left == right ? "=" : nullptr;
    return order != nullptr ? text::contains(orders, order) : orders == "<>";
  }

  SqlValue chain(const Term& term) const {
    auto value = of(term.operands[0]);
    for (std::size_t at = 1; at < term.operands.size(); ++at) {
      value = combine(value, term.text[at - 1], of(term.operands[at]));
    }
    return value;
  }

  bool comparison(const Term& term) const {
    const auto& operands = term.operands;
    const auto left = of(operands[0]);
    if (term.text == "b") {
      return compare(left, ">=", of(operands[1])) && compare(left, "<=", of(operands[2]));
    }
    return std::any_of(operands.begin() + 1, operands.end(),
                       [&](const Term& right) { return compare(left, term.text, of(right)); });
  }

  bool match(const Term& term) const {
    const auto value = of(term.operands[0]);
    const auto* text = std::get_if<std::string_view>(&value);
    return text != nullptr && term.pattern->accepts(*text);
  }

  std::string_view headers_;
  std::vector<PropertyForm> forms_;
};

}  // namespace

SqlFilter::SqlFilter(std::string_view condition, std::size_t earlier_patterns) {
  if (condition.size() > kMaxConditionBytes) {
    throw XmlBlasterError{codes::kTooLarge, "Sql92Filter's condition may have {} KiB",
                          kMaxConditionBytes / kKiB};
  }
  SqlParser parser{condition};
  parser.patterns = earlier_patterns;
  root_ = std::make_unique<const Term>(parser.whole());
  steps_per_byte_ = parser.steps_per_byte;
  patterns_ = parser.patterns;
}

SqlFilter::~SqlFilter() = default;

Result<bool> SqlFilter::judge(const Message& message) const {
  if (steps(message) > kMaxSqlSteps) {
    return Error{Code::too_large,
                 "its properties are too large for this Sql92Filter; use a shorter condition"};
  }
  return SqlEvaluation{message}.of(*root_) == SqlValue{true};
}

}  // namespace blaster::xmlblaster
