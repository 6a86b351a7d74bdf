#include "config/xml/xpath.hpp"

#include <fmt/core.h>

#include <pugixml.hpp>

#include "config/content_filter.hpp"
#include "config/xml/element.hpp"
#include "config/xml/narrow_alphabet.hpp"
#include "config/xml/xpath_cost.hpp"

namespace blaster {
namespace {

using xml::kKeyBounds;
constexpr xml::Bounds kContentBounds{256 * kKiB, 16'384};
constexpr double kMaxXPathNanos = 20e6;  // On the worst document; a usual one takes a microsecond.
constexpr unsigned kPugiOptions = pugi::parse_default | pugi::parse_ws_pcdata;

std::size_t text_weight(const xml::Element& element, std::size_t depth) {
  std::size_t weight = element.text.size() * depth;
  for (const xml::Element& child : element.children) weight += text_weight(child, depth + 1);
  return weight;
}

// Parses a document that keeps to what the estimate of a query's cost assumes.
Result<xml::Element> parse_searchable(std::string_view document, const xml::Bounds& bounds) {
  auto root = xml::parse(document, bounds);
  if (root && text_weight(*root, 0) > xml::kMaxMeanTextDepth * bounds.bytes) {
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
  const pugi::xml_document& document_of(const KeyView& key) {
    static const Headers kNone;
    const Headers& attributes = key.attributes != nullptr ? *key.attributes : kNone;
    if (!document_.first_child() || key.topic != topic_ || key.domain != domain_ ||
        key.content_type != content_type_ || key.meta != meta_ || attributes != attributes_) {
      topic_ = key.topic;
      domain_ = key.domain;
      content_type_ = key.content_type;
      meta_ = key.meta;
      attributes_ = attributes;
      build();
    }
    return document_;
  }

 private:
  void build() {
    text_ = "<xmlBlaster><key>";
    // Comments and CDATA would split one text into many nodes, so Xerces joins them first.
    if (meta_.find("<!") == std::string::npos && meta_.find("<?") == std::string::npos) {
      text_ += meta_;
    } else if (const auto parsed = parse_meta(meta_)) {
      text_ += xml::inner_xml(*parsed);
    }
    text_ += "</key></xmlBlaster>";
    document_.load_buffer_inplace(text_.data(), text_.size(), kPugiOptions, pugi::encoding_utf8);

    pugi::xml_node key = document_.first_child().first_child();
    const auto add = [&](const char* name, const std::string& value) {
      if (!value.empty() && !key.attribute(name)) key.append_attribute(name) = value.c_str();
    };
    add("oid", topic_);
    add("domain", domain_);
    add("contentMime", content_type_);
    for (std::size_t i = 0; i < std::min(attributes_.size(), xml::kMaxAttributes); ++i) {
      add(attributes_[i].name.c_str(), attributes_[i].value);
    }
  }

  std::string topic_;
  std::string domain_;
  std::string content_type_;
  std::string meta_;
  Headers attributes_;
  std::string text_;  // The document points into it.
  pugi::xml_document document_;
};

// Rewrites the names and texts below `node`.
void write_narrow(pugi::xml_node node, xml::NarrowAlphabet& alphabet) {
  const auto rewrite = [&](auto part) {
    part.set_name(alphabet.write(part.name()).c_str());
    part.set_value(alphabet.write(part.value()).c_str());
  };
  for (const auto& attribute : node.attributes()) rewrite(attribute);
  for (const auto& child : node.children()) {
    rewrite(child);
    write_narrow(child, alphabet);
  }
}

class PugiXPath final : public XPath {
 public:
  PugiXPath(pugi::xpath_query query, const xml::Bounds& bounds,
            std::optional<xml::NarrowAlphabet> alphabet)
      : query_{std::move(query)}, bounds_{bounds}, alphabet_{std::move(alphabet)} {}

  bool matches(const KeyView& key) const override {
    thread_local LastKey last;
    return evaluate(last.document_of(key));
  }

  bool matches_document(std::string_view content) const override {
    const auto verdict = judge(content);
    return verdict && *verdict;
  }

  Result<bool> judge(std::string_view content) const {
    const auto root = parse_searchable(content, bounds_);
    if (!root && root.error().code == Code::too_large) return root.error();
    if (!root) return false;
    std::string text = xml::outer_xml(*root);
    pugi::xml_document document;
    document.load_buffer_inplace(text.data(), text.size(), kPugiOptions, pugi::encoding_utf8);
    return evaluate(document);
  }

 private:
  bool evaluate(const pugi::xml_document& document) const {
    if (!alphabet_) return query_.evaluate_boolean(document);
    pugi::xml_document narrow;
    narrow.reset(document);
    auto alphabet = *alphabet_;
    write_narrow(narrow, alphabet);
    return query_.evaluate_boolean(narrow);
  }

  pugi::xpath_query query_;
  xml::Bounds bounds_;
  std::optional<xml::NarrowAlphabet> alphabet_;  // That of the query, if it counts characters.
};

Result<pugi::xpath_query> compile_node_query(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return Error{Code::bad_request, "the XPath holds a NUL byte; remove it"};
  }
  try {
    pugi::xpath_query query{std::string{text}.c_str()};
    if (query.return_type() == pugi::xpath_type_node_set) return query;
    return Error{Code::bad_request,
                 "the XPath gives a value, not nodes; put the condition in brackets, as in "
                 "//key[@oid='a']"};
  } catch (const pugi::xpath_exception& failure) {
    return Error{Code::bad_request, fmt::format("the XPath is not valid XPath 1.0 at byte {}: {}",
                                                failure.result().offset + 1, failure.what())};
  }
}

}  // namespace

Result<bool> judge_document(const XPath& query, std::string_view content) {
  return static_cast<const PugiXPath&>(query).judge(content);
}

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
  auto query = compile_node_query(text);
  if (!query) return query.error();

  const xml::Bounds& bounds = subject == Subject::key ? kKeyBounds : kContentBounds;
  const auto cost = xml::worst_xpath_cost(text, bounds);
  if (!cost) {
    return Error{Code::too_large,
                 fmt::format("the XPath nests more than {} levels deep; flatten it", kMaxNesting)};
  }
  if (!(*cost <= kMaxXPathNanos)) {
    return Error{Code::too_large,
                 "the XPath could take too long on a large document; within brackets, use paths "
                 "that lead down from the node (b, @c, .//d), and compare them with single values "
                 "(a = string(b), a > number(b))"};
  }
  std::optional<xml::NarrowAlphabet> alphabet;
  if (xml::NarrowAlphabet::needed_by(text)) {
    query = compile_node_query(alphabet.emplace().write(text));
    if (alphabet->size() > xml::NarrowAlphabet::kMaxQueryLetters) {
      return Error{
          Code::too_large,
          fmt::format("an XPath that counts or translates characters may hold {} different "
                      "ones beyond ASCII; use fewer",
                      xml::NarrowAlphabet::kMaxQueryLetters)};
    }
    if (!query) return query.error();
    alphabet->reserve_those_so_far();
  }
  return std::shared_ptr<const XPath>{
      std::make_shared<PugiXPath>(std::move(*query), bounds, std::move(alphabet))};
}

}  // namespace blaster
