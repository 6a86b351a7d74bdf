#include "config/xml/xpath_cost.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <map>
#include <utility>

#include "config/xml/query_text.hpp"
#include "config/xml/xpath_engine.hpp"

// The query is walked once, as libxml2 would evaluate it, with bounds in place of values. A
// predicate is evaluated once for each candidate node, so every bound is a sum over all the
// evaluations of its expression. The bound that matters most is how often one node can recur: it
// tells `//a[b]`, which looks at each node once, from `//a[//b]`, which does so for every `a`.
//
// libxml2 removes duplicates by comparing all pairs. The walk rewrites the steps and unions that
// would suffer most from that, so that they find no duplicates.

namespace blaster::xml {
namespace {

// Nanoseconds for an operator or step, each time that it is evaluated...
constexpr double kEvaluate = 20;
// ...for a node...
constexpr double kVisit = 4;
constexpr double kSort = 60;
constexpr double kGather = 120;
constexpr double kMakeString = 40;
constexpr double kFormatNumber = 600;
// ...for a pair of nodes...
constexpr double kDeduplicate = 0.45;
// ...and for a byte.
constexpr double kCopy = 0.3;
constexpr double kSearch = 1;
constexpr double kScan = 1.25;

constexpr double kNumberBytes = 24;
// Blank texts do not count against the bound on nodes, and each element may bring two.
constexpr double kWithBlanks = 3;

enum class Kind { nodes, string, number, boolean };

struct Estimate {
  Kind kind = Kind::nodes;
  double total = 0;     // Nodes or bytes, in all evaluations together.
  double size = 0;      // The same, in one evaluation.
  double repeats = 0;   // In how many evaluations any one node can be found.
  bool leaves = false;  // Attributes and texts only, whose strings are at hand.
  bool nested = false;  // One evaluation can find both a node and its ancestor.
};

struct Span {
  std::size_t start = 0;
  std::size_t end = 0;
};

bool among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// Whether XPath 1.0 has this function, with so many arguments.
bool is_function(std::string_view name, std::size_t arguments) {
  static const std::map<std::string_view, std::pair<std::size_t, std::size_t>> kArities{
      {"boolean", {1, 1}},
      {"ceiling", {1, 1}},
      {"concat", {2, SIZE_MAX}},
      {"contains", {2, 2}},
      {"count", {1, 1}},
      {"false", {0, 0}},
      {"floor", {1, 1}},
      {"id", {1, 1}},
      {"lang", {1, 1}},
      {"last", {0, 0}},
      {"local-name", {0, 1}},
      {"name", {0, 1}},
      {"namespace-uri", {0, 1}},
      {"normalize-space", {0, 1}},
      {"not", {1, 1}},
      {"number", {0, 1}},
      {"position", {0, 0}},
      {"round", {1, 1}},
      {"starts-with", {2, 2}},
      {"string", {0, 1}},
      {"string-length", {0, 1}},
      {"substring", {2, 3}},
      {"substring-after", {2, 2}},
      {"substring-before", {2, 2}},
      {"sum", {1, 1}},
      {"translate", {3, 3}},
      {"true", {0, 0}}};
  const auto found = kArities.find(name);
  return found != kArities.end() && arguments >= found->second.first &&
         arguments <= found->second.second;
}

// In every function here, `context.total` is the number of evaluations.
class Estimator : QueryText {
 public:
  Estimator(std::string_view query, const Bounds& bounds, std::size_t depth)
      : QueryText{query},
        nodes_{static_cast<double>(bounds.nodes)},
        bytes_{static_cast<double>(bounds.bytes)},
        levels_{static_cast<double>(depth)} {}

  Result<QueryAnalysis> run() {
    if (expression({Kind::nodes, 1, 1, 1}).kind != Kind::nodes && rest().empty()) {
      refuse("gives a value, not nodes; put the condition in brackets, as in //key[@oid='a']");
    }
    if (!rest().empty()) refuse(fmt::format("is not valid XPath 1.0 before '{}'", rest()));
    if (fault_) return *fault_;
    return QueryAnalysis{{cost_, merging_}, "(" + edited() + ")", std::move(prefixes_)};
  }

 private:
  // Ends the walk.
  Estimate refuse(const std::string& what, Code code = Code::bad_request) {
    if (!fault_) fault_ = Error{code, "the XPath " + what};
    skip_rest();
    return {};
  }

  void need_nodes(const Estimate& value) {
    if (value.kind != Kind::nodes) refuse("has a value where nodes belong; put a path there");
  }

  Estimate scalar(Kind kind, const Estimate& context) {
    cost_ += context.total * kEvaluate;
    return {kind, context.total * kNumberBytes, kNumberBytes};
  }

  Estimate expression(const Estimate& context) {
    if (++depth_ > kMaxNesting + 1) {
      return refuse(fmt::format("nests more than {} levels deep; flatten it", kMaxNesting),
                    Code::too_large);
    }
    Estimate result = comparison(context);
    while (take("or") || take("and")) {
      comparison(context);
      result = scalar(Kind::boolean, context);
    }
    --depth_;
    return result;
  }

  Estimate comparison(const Estimate& context) {
    Estimate left = ordering(context);
    while (take("=") || take("!=")) {
      const Estimate right = ordering(context);
      compare(left, right, left.kind == Kind::number || right.kind == Kind::number, context);
      left = scalar(Kind::boolean, context);
    }
    return left;
  }

  Estimate ordering(const Estimate& context) {
    Estimate left = arithmetic(context);
    while (take("<=") || take(">=") || take("<") || take(">")) {
      compare(left, arithmetic(context), true, context);
      left = scalar(Kind::boolean, context);
    }
    return left;
  }

  Estimate arithmetic(const Estimate& context) {
    Estimate left = operand(context);
    while (take("+") || take("-") || take("*") || take("div") || take("mod")) {
      read_number(left, context);
      read_number(operand(context), context);
      left = scalar(Kind::number, context);
    }
    return left;
  }

  Estimate operand(const Estimate& context) {
    bool negated = false;
    for (; take("-"); negated = true) scalar(Kind::number, context);
    Estimate result = path(context);
    while (take("|")) {
      united_ = true;
      const bool outermost = depth_ == 1;  // There it only matters whether anything is found.
      if (outermost) replace(offset() - 1, 1, ") or (");
      const Estimate other = path(context);
      need_nodes(result);
      need_nodes(other);
      if (outermost) cost_ += other.total * kSort;
      result = merged({Kind::nodes, result.total + other.total, result.size + other.size,
                       result.repeats + other.repeats, result.leaves && other.leaves, true},
                      !outermost, context);
    }
    if (!negated) return result;
    read_number(result, context);
    return scalar(Kind::number, context);
  }

  Estimate path(const Estimate& context) {
    const std::size_t start = offset();
    Estimate found = context;
    if (sees("/")) {
      found = {Kind::nodes, context.total, 1, context.total};
    } else if (const auto value = primary(context)) {
      found = *value;
      if (sees("[") || sees("/")) need_nodes(found);
      if (sees("[")) cost_ += found.total * kSort;
      predicates(found);
    } else {
      found = step(found, context);
    }
    while (take("/")) {
      const Span before{start, offset() - 1};
      if (!rest().starts_with('/')) {
        found = step(found, context, before);
        continue;
      }
      take("/");
      if (found.size > 1) {
        replace(before.end, 1, "");
        gather_subtrees(before, found, context);
      }
      found = step(distinct(along("descendant-or-self", found, false), context), context);
    }
    return found;
  }

  // Makes the path, which finds `from`, also find all that lies within those nodes.
  void gather_subtrees(const Span& path, const Estimate& from, const Estimate& context) {
    insert(path.start, fmt::format(" {}(", kSubtreesFunction));
    insert(path.end, ")");
    cost_ += from.total * kSort + std::min(repeats_below(from), context.total) * nodes_ * kGather;
  }

  // Empty, having taken nothing, where a step follows.
  std::optional<Estimate> primary(const Estimate& context) {
    if (sees("$")) return refuse("has a variable; write its value instead");
    if (take("(")) {
      const Estimate inner = expression(context);
      take(")");
      return inner;
    }
    if (const auto literal = take_literal()) {
      const auto size = static_cast<double>(literal->size() + 1);
      cost_ += context.total * size * kCopy;
      return Estimate{Kind::string, context.total * size, size};
    }
    const std::size_t before = offset();
    const std::string_view word = take_word();
    if (word.find_first_not_of(".0123456789") == std::string_view::npos) {
      if (!among(word, {"", ".", ".."})) return scalar(Kind::number, context);
    } else if (!among(word, {"node", "text", "comment", "processing-instruction"}) && take("(")) {
      return call(word, context);
    }
    seek(before);
    return std::nullopt;
  }

  // `before` is the path that leads here, if a single `/` follows it.
  Estimate step(const Estimate& from, const Estimate& context,
                const std::optional<Span>& before = std::nullopt) {
    cost_ += from.total * kEvaluate;
    if (take("..")) return merged(along("parent", from, false), from.size > 1, context);
    if (take(".")) return along("self", from, false);
    std::string_view axis = take("@") ? "attribute" : "child";
    std::string_view name = take_word();
    const std::size_t word_start = offset() - name.size();
    if (take("::")) axis = std::exchange(name, take_word());
    const bool any = (name.empty() || name.ends_with(':')) && take("*");
    if (name.empty() && !any) return from;  // A lone `/`.
    const bool by_type = take("(");
    if (by_type) {
      take_literal();
      take(")");
    }
    if (const auto colon = name.find(':'); colon != std::string_view::npos) {
      prefixes_.emplace(name.substr(0, colon));
    }
    Estimate found = along(axis, from, !any && !by_type);
    if (!by_type) cost_ += std::min(found.total * length(name), found.repeats * bytes_) * kCopy;
    found.leaves = found.leaves || (by_type && name == "text");
    if (wants_only_the_first()) {
      found.total = std::min(found.total, from.total);
      found.size = from.size;
    }
    const bool counts = predicates(found);
    if (from.size <= 1 || among(axis, {"child", "attribute"})) return distinct(found, context);
    if (!axis.starts_with("descendant")) return merged(found, true, context);
    if (before && !counts) {
      gather_subtrees(*before, from, context);
      replace(word_start, axis.size(), axis == "descendant" ? "child" : "self");
      return distinct(found, context);
    }
    return merged(found, true, context, by_type ? kWithBlanks : 1);
  }

  static double length(std::string_view name) { return static_cast<double>(name.size()); }

  // libxml2 leaves an axis at the first find if the step ends the query or has only `[1]`.
  bool wants_only_the_first() {
    if (sees("[1]")) return !text::trim(rest().substr(3)).starts_with('[');
    return rest().empty() && !united_;
  }

  Estimate merged(const Estimate& found, bool may_overlap, const Estimate& context,
                  double times = 1) {
    const double pairs = found.total * times * std::min(found.size, nodes_) * times / 2;
    if (may_overlap) merging_ += pairs * kDeduplicate;
    return distinct(found, context);
  }

  // What an axis finds, before duplicates are removed.
  Estimate along(std::string_view axis, const Estimate& from, bool named) {
    Estimate to = from;
    if (axis == "child") {
      to = {Kind::nodes, from.repeats * nodes_, nodes_, from.repeats, false, from.nested};
    } else if (axis == "attribute") {
      const double seen = std::min(from.repeats * nodes_, from.total * kMaxAttributes);
      cost_ += seen * kVisit;
      return {Kind::nodes, named ? from.total : seen, named ? from.size : nodes_, from.repeats,
              true};
    } else if (axis.starts_with("descendant")) {
      const double repeats = repeats_below(from);
      to = {Kind::nodes, repeats * nodes_, nodes_, repeats, false, true};
    } else if (axis == "parent") {
      to = {Kind::nodes, from.total, from.size, from.total, false, from.size > 1};
    } else if (axis.starts_with("ancestor")) {
      to = {Kind::nodes, from.total * levels_, from.size * levels_, from.total, false, true};
    } else if (axis != "self") {
      const double seen = std::min(from.total, from.repeats * nodes_ / 2) * nodes_;
      to = {Kind::nodes, seen, nodes_, from.total, false, true};
    }
    cost_ += to.total * kVisit * blank_factor(axis);
    return to;
  }

  // An axis passes blank texts, and the sideways ones may also start from them.
  static double blank_factor(std::string_view axis) {
    if (among(axis, {"following", "preceding"})) return 6;
    return axis.ends_with("-sibling") ? 3 : 2;
  }

  // How often a node can lie within one of `from`. Nodes that recur do so for their own ancestors,
  // of which those on a chain have half the depth on average.
  double repeats_below(const Estimate& from) const {
    return std::min(from.total, from.repeats * (from.repeats > 1 ? levels_ / 2 : levels_));
  }

  Estimate distinct(Estimate found, const Estimate& context) const {
    found.size = std::min(found.size, nodes_);
    found.repeats = std::min(found.repeats, context.total);
    found.total = std::min({found.total, found.repeats * nodes_, context.total * found.size});
    return found;
  }

  // Returns whether a candidate's position may matter.
  bool predicates(const Estimate& candidates) {
    const std::size_t before = uses_of_position_;
    while (take("[")) {
      cost_ += candidates.total * kVisit;
      const Estimate each{Kind::nodes, candidates.total, 1, candidates.repeats, candidates.leaves};
      if (expression(each).kind == Kind::number) ++uses_of_position_;
      take("]");
    }
    return uses_of_position_ != before;
  }

  // Makes strings of `value`'s nodes, each `times` over.
  Estimate strings(const Estimate& value, double times, const Estimate& context) {
    if (value.kind != Kind::nodes) return {Kind::string, value.total * times, value.size};
    double passes = value.leaves ? value.repeats : repeats_below(value);
    if (!value.nested) passes = std::min(passes, context.total);
    const double mean_depth = value.repeats > 1 ? kMaxMeanTextDepth / 2.0 : kMaxMeanTextDepth;
    const double bytes = std::min(passes, value.repeats * mean_depth) * times * bytes_;
    cost_ += value.total * (kMakeString + times * kVisit);
    if (!value.leaves) cost_ += passes * times * nodes_ * kVisit + bytes * kCopy;
    return {Kind::string, bytes, bytes_};
  }

  // As XPath's string(), which reads only the first node.
  Estimate first_string(Estimate value, const Estimate& context) {
    if (value.kind == Kind::number) cost_ += context.total * kFormatNumber;
    if (value.kind == Kind::nodes) {
      cost_ += value.total * 2 * kVisit;
      value.total = std::min(value.total, context.total);
    }
    return strings(value, 1, context);
  }

  void read_number(const Estimate& value, const Estimate& context) {
    if (value.kind == Kind::number) return;
    const double bytes = first_string(value, context).total;
    cost_ += bytes * kScan;
  }

  // Every node of one side meets every node of the other.
  void compare(const Estimate& left, const Estimate& right, bool numeric, const Estimate& context) {
    const auto bytes_read = [&](const Estimate& side, const Estimate& other) {
      if (side.kind == Kind::number) return 0.0;
      return strings(side, other.kind == Kind::nodes ? other.size : 1, context).total;
    };
    const double a = bytes_read(left, right);
    const double b = bytes_read(right, left);
    cost_ += numeric ? (a + b) * kScan : std::min(a, b) * kCopy;
  }

  Estimate call(std::string_view name, const Estimate& context) {
    std::vector<Estimate> arguments;
    while (!rest().empty() && !take(")")) {
      if (!arguments.empty() && !take(",")) break;
      arguments.push_back(expression(context));
    }
    if (!is_function(name, arguments.size())) {
      return refuse(fmt::format("calls {}() with {} arguments, which XPath 1.0 does not have", name,
                                arguments.size()));
    }
    if (arguments.empty()) arguments.push_back(context);
    const Estimate& first = arguments.front();
    if (among(name, {"count", "sum", "name", "local-name", "namespace-uri"})) need_nodes(first);
    if (among(name, {"position", "last"})) ++uses_of_position_;

    if (among(name, {"not", "boolean", "true", "false"})) return scalar(Kind::boolean, context);
    if (among(name, {"count", "position", "last"})) return scalar(Kind::number, context);
    if (name == "id") {
      compare(first, scalar(Kind::number, context), true, context);
      return context;
    }
    if (name == "lang") {
      cost_ += context.total * (levels_ * kMaxAttributes * kVisit + bytes_ * kCopy);
    }
    if (among(name, {"name", "local-name", "namespace-uri"})) {
      cost_ += first.total * kVisit + first.repeats * bytes_ * kCopy;
      return {Kind::string, first.repeats * bytes_, bytes_};
    }
    if (name == "sum") {
      compare(first, scalar(Kind::number, context), true, context);
    } else if (among(name, {"number", "floor", "ceiling", "round"})) {
      read_number(first, context);
    } else {
      return string_call(name, arguments, context);
    }
    return scalar(Kind::number, context);
  }

  Estimate string_call(std::string_view name, std::vector<Estimate>& arguments,
                       const Estimate& context) {
    Estimate all{Kind::string};
    for (Estimate& argument : arguments) {
      if (name == "substring" && &argument != &arguments.front()) {
        read_number(argument, context);
        continue;
      }
      argument = first_string(argument, context);
      all.total += argument.total;
      all.size += argument.size;
    }
    const Estimate& first = arguments.front();
    double per_byte = kCopy;
    if (among(name, {"contains", "substring-before", "substring-after"})) per_byte = kSearch;
    if (name == "normalize-space") per_byte = 2 * kScan;
    if (name == "translate") per_byte = 2 * kScan + arguments.at(1).size * kSearch;
    if (name == "concat") per_byte = kCopy * static_cast<double>(arguments.size());
    cost_ += (name == "translate" ? first : all).total * per_byte;
    cost_ += context.total * kEvaluate * static_cast<double>(arguments.size());

    if (among(name, {"contains", "starts-with", "lang"})) return scalar(Kind::boolean, context);
    if (name == "string-length") return scalar(Kind::number, context);
    return name == "concat" ? all : first;
  }

  double nodes_;
  double bytes_;
  double levels_;
  double cost_ = 0;
  double merging_ = 0;
  std::set<std::string> prefixes_;
  Fault fault_;
  std::size_t depth_ = 0;
  std::size_t uses_of_position_ = 0;
  bool united_ = false;
};

}  // namespace

Result<QueryAnalysis> analyse_query(std::string_view query, const Bounds& bounds,
                                    std::size_t depth) {
  return Estimator{query, bounds, depth}.run();
}

}  // namespace blaster::xml
