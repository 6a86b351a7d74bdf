#include "config/xml/xpath.hpp"

#include <fmt/core.h>

#include <optional>
#include <utility>

#include "config/xml/xpath_cost.hpp"
#include "config/xml/xpath_engine.hpp"

namespace blaster {
namespace {

constexpr xml::Bounds kKeyBounds{kDefaultMetaBytes, 2'048};
constexpr xml::Bounds kContentBounds{256 * kKiB, 16'384};
constexpr double kMaxNanos = 75e6;  // On the worst document; a usual one takes a microsecond.
// Merging is judged for each piece of content, since on the worst even `//a/..` is slow.
constexpr double kMaxContentMergingNanos = 500e6;

// The nodes that XPath sees, blank texts among them.
struct Shape {
  std::size_t nodes = 0;
  std::size_t depth = 0;
  std::size_t text_weight = 0;  // Each text's bytes, times its depth.

  void add(const xml::Element& element, std::size_t level) {
    std::size_t own = 1;
    std::size_t seen = 0;
    for (const xml::Element& child : element.children) {
      if (std::exchange(seen, child.offset) < child.offset) ++own;
      add(child, level + 1);
    }
    if (seen < element.text.size()) ++own;
    nodes += own;
    depth = std::max(depth, level + 1);
    text_weight += element.text.size() * level;
  }
};

Shape shape_of(const xml::Element& root) {
  Shape shape;
  shape.add(root, 0);
  return shape;
}

// Parses a document that keeps to what the estimate of a query's cost assumes.
Result<xml::Element> parse_searchable(std::string_view document, const xml::Bounds& bounds) {
  auto root = xml::parse(document, bounds);
  if (root && shape_of(*root).text_weight > xml::kMaxMeanTextDepth * bounds.bytes) {
    return Error{Code::too_large, "the XML has too much text too deeply nested; flatten it"};
  }
  return root;
}

// The caller has applied `limits/metaBytes`.
Result<xml::Element> parse_meta(std::string_view meta) {
  const std::string document = fmt::format("<key>{}</key>", meta);
  return parse_searchable(document,
                          {std::max(document.size(), kKeyBounds.bytes), kKeyBounds.nodes});
}

// The key last matched on this thread: many queries are tried against one key in a row.
class LastKey {
 public:
  const xml::SearchTree& tree_of(const KeyView& key) {
    static const Headers kNone;
    const Headers& attributes = key.attributes != nullptr ? *key.attributes : kNone;
    if (!tree_ || key.topic != topic_ || key.domain != domain_ ||
        key.content_type != content_type_ || key.meta != meta_ || attributes != attributes_) {
      topic_ = key.topic;
      domain_ = key.domain;
      content_type_ = key.content_type;
      meta_ = key.meta;
      attributes_ = attributes;
      build();
    }
    return *tree_;
  }

 private:
  void build() {
    tree_.reset();
    root_.children.assign(1, {"key"});
    xml::Element& key = root_.children.front();
    if (!meta_.empty()) {
      if (auto parsed = parse_meta(meta_)) key = std::move(*parsed);
    }
    const auto add = [&](const std::string& name, const std::string& value) {
      if (!value.empty() && key.attribute(name) == nullptr) key.attributes.push_back({name, value});
    };
    add("oid", topic_);
    add("domain", domain_);
    add("contentMime", content_type_);
    for (std::size_t i = 0; i < std::min(attributes_.size(), xml::kMaxAttributes); ++i) {
      add(attributes_[i].name, attributes_[i].value);
    }
    tree_.emplace(root_);
  }

  std::string topic_;
  std::string domain_;
  std::string content_type_;
  std::string meta_;
  Headers attributes_;
  xml::Element root_{"xmlBlaster"};
  std::optional<xml::SearchTree> tree_;
};

class BoundedXPath final : public XPath {
 public:
  BoundedXPath(std::string text, const xml::Bounds& bounds, xml::QueryAnalysis analysis)
      : text_{std::move(text)},
        bounds_{bounds},
        worst_{analysis.cost},
        query_{analysis.runnable, std::move(analysis.prefixes)} {}

  bool matches(const KeyView& key) const override {
    thread_local LastKey last;
    return query_.selects_any(last.tree_of(key));
  }

  // A node takes three bytes or so, and the work grows at least in proportion to the nodes.
  std::size_t worst_nanos(std::size_t key_bytes) const override {
    const auto nodes = std::min(key_bytes / 3 + 4, bounds_.nodes);
    const double share = static_cast<double>(nodes) / static_cast<double>(bounds_.nodes);
    return 400 + 10 * key_bytes +
           static_cast<std::size_t>((worst_.work + worst_.merging * share) * share);
  }

  Result<bool> matches_document(std::string_view content) const override {
    const auto root = parse_searchable(content, bounds_);
    if (!root && root.error().code == Code::too_large) return root.error();
    if (!root) return false;
    if (merges_too_long(*root)) {
      return Error{
          Code::too_large,
          "the XML is too large and deep for this query; write //a[.//b] for //b/ancestor::a"};
    }
    return query_.selects_any(xml::SearchTree{*root});
  }

 private:
  bool merges_too_long(const xml::Element& root) const {
    if (worst_.merging == 0) return false;
    const Shape shape = shape_of(root);
    const auto here = xml::analyse_query(text_, {bounds_.bytes, shape.nodes}, shape.depth + 1);
    return here->cost.merging > kMaxContentMergingNanos;
  }

  std::string text_;
  xml::Bounds bounds_;
  xml::QueryCost worst_;
  xml::CompiledQuery query_;
};

}  // namespace

Fault check_meta(std::string_view meta) {
  if (meta.empty()) return std::nullopt;
  const auto parsed = parse_meta(meta);
  if (parsed) return std::nullopt;
  if (meta.find("<!DOCTYPE") != std::string_view::npos) {
    return Error{Code::bad_request, "meta: XML with a DOCTYPE is not accepted; remove the DOCTYPE"};
  }
  return Error{parsed.error().code, "meta: " + parsed.error().message};
}

Result<std::shared_ptr<const XPath>> XPath::compile(std::string_view text, Subject subject) {
  if (text.size() > kMaxXPathBytes) {
    return Error{Code::too_large,
                 fmt::format("the XPath has {} bytes and the limit is {}; shorten it", text.size(),
                             kMaxXPathBytes)};
  }
  std::string query{text};
  if (auto fault = xml::CompiledQuery::check(query)) return *fault;
  const xml::Bounds& bounds = subject == Subject::key ? kKeyBounds : kContentBounds;
  auto analysis = xml::analyse_query(query, bounds);
  if (!analysis) return analysis.error();
  if (!(analysis->cost.work + (subject == Subject::key ? analysis->cost.merging : 0) <=
        kMaxNanos)) {
    return Error{Code::too_large,
                 "the XPath could take too long on a large document; within brackets, use paths "
                 "that lead down from the node (b, @c, .//d), and compare them with single values "
                 "(a = string(b), a > number(b))"};
  }
  return std::shared_ptr<const XPath>{
      std::make_shared<BoundedXPath>(std::move(query), bounds, std::move(*analysis))};
}

}  // namespace blaster
