#include "config/xml/xpath_engine.hpp"

#include <fmt/core.h>
#include <libxml/parser.h>
#include <libxml/xpathInternals.h>

#include <cstring>
#include <map>
#include <unordered_set>
#include <utility>

namespace blaster::xml {
namespace {

const xmlChar* to_xml(const char* text) { return reinterpret_cast<const xmlChar*>(text); }
const char* from_xml(const xmlChar* text) { return reinterpret_cast<const char*>(text); }

using Text = std::unique_ptr<xmlChar, void (*)(void*)>;
using NodeSet = std::unique_ptr<xmlNodeSet, decltype(&xmlXPathFreeNodeSet)>;

// libxml2's own search takes time in proportion to both lengths multiplied. `answer` gets the text,
// and the start and end of the part within it, which are null if it is not there.
void search(xmlXPathParserContext* call, auto answer) {
  const Text part{xmlXPathPopString(call), xmlFree};
  const Text text{xmlXPathPopString(call), xmlFree};
  if (!text || !part) return;  // The call has its error.
  const auto* start = to_xml(std::strstr(from_xml(text.get()), from_xml(part.get())));
  valuePush(call,
            answer(text.get(), start, start != nullptr ? start + xmlStrlen(part.get()) : nullptr));
}

void contains(xmlXPathParserContext* call, int /*arguments*/) {
  search(call, [](auto /*text*/, auto start, auto /*end*/) {
    return xmlXPathNewBoolean(start != nullptr);
  });
}

void substring_before(xmlXPathParserContext* call, int /*arguments*/) {
  search(call, [](auto text, auto start, auto /*end*/) {
    const auto size = start != nullptr ? static_cast<int>(start - text) : 0;
    return xmlXPathWrapString(xmlStrndup(text, size));
  });
}

void substring_after(xmlXPathParserContext* call, int /*arguments*/) {
  search(call, [](auto /*text*/, auto /*start*/, auto end) { return xmlXPathNewString(end); });
}

// In these trees, a prefix stands for itself. What it was declared as is in the node's `_private`.
void namespace_uri(xmlXPathParserContext* call, int arguments) {
  const NodeSet nodes{
      arguments == 0 ? xmlXPathNodeSetCreate(call->context->node) : xmlXPathPopNodeSet(call),
      xmlXPathFreeNodeSet};
  const xmlNode* first = xmlXPathNodeSetItem(nodes, 0);
  const bool has_uri = first != nullptr && first->type != XML_NAMESPACE_DECL;
  valuePush(call, xmlXPathNewString(has_uri ? static_cast<xmlChar*>(first->_private) : nullptr));
}

void add_subtree(xmlNode* node, std::unordered_set<xmlNode*>& seen, xmlNodeSet& found) {
  if (!seen.insert(node).second) return;
  xmlXPathNodeSetAddUnique(&found, node);
  if (node->type != XML_ELEMENT_NODE && node->type != XML_DOCUMENT_NODE) return;
  for (xmlNode* child = node->children; child != nullptr; child = child->next) {
    add_subtree(child, seen, found);
  }
}

void subtrees(xmlXPathParserContext* call, int /*arguments*/) {
  const NodeSet tops{xmlXPathPopNodeSet(call), xmlXPathFreeNodeSet};
  xmlNodeSet* found = xmlXPathNodeSetCreate(nullptr);
  std::unordered_set<xmlNode*> seen;
  for (int at = 0; tops && at < tops->nodeNr; ++at) add_subtree(tops->nodeTab[at], seen, *found);
  valuePush(call, xmlXPathWrapNodeSet(found));
}

xmlXPathContext* make_context() {
  [[maybe_unused]] static const bool initialised = (xmlInitParser(), true);
  xmlXPathContext* context = xmlXPathNewContext(nullptr);
  xmlXPathContextSetCache(context, 1, -1, 0);
  context->error = [](void* /*data*/, auto /*error*/) {};  // Or it is printed.
  for (const auto& [name, function] : {std::pair{"contains", &contains},
                                       {"substring-before", &substring_before},
                                       {"substring-after", &substring_after},
                                       {"namespace-uri", &namespace_uri},
                                       {kSubtreesFunction, &subtrees}}) {
    xmlXPathRegisterFunc(context, to_xml(name), nullptr);
    xmlXPathRegisterFunc(context, to_xml(name), function);
  }
  return context;
}

xmlXPathContext& this_threads_context() {
  thread_local const std::unique_ptr<xmlXPathContext, decltype(&xmlXPathFreeContext)> context{
      make_context(), xmlXPathFreeContext};
  context->depth = 0;  // A failure leaves it raised.
  return *context;
}

// Copies elements into a libxml2 document.
class TreeCopier {
 public:
  explicit TreeCopier(xmlDoc& document) : document_{document} {}

  void add_element(xmlNode* parent, const Element& element) {
    const auto outer = declare(element.attributes);
    xmlNode* node = xmlAddChild(parent, xmlNewDocNode(&document_, nullptr, to_xml(""), nullptr));
    set_name(node, element.name);
    for (const Header& attribute : element.attributes) {
      if (!declared_by(attribute)) add_attribute(node, attribute);
    }
    std::size_t added = 0;
    for (const Element& child : element.children) {
      add_text(node, std::string_view{element.text}.substr(added, child.offset - added));
      added = child.offset;
      add_element(node, child);
    }
    add_text(node, std::string_view{element.text}.substr(added));
    for (const auto& [prefix, uri] : outer) prefixes_[prefix].uri = uri;
  }

 private:
  struct Prefix {
    const char* uri = nullptr;  // As it is declared at the element that is being added.
    xmlNs* space = nullptr;
  };

  static std::optional<std::string_view> declared_by(const Header& attribute) {
    if (attribute.name == "xmlns") return "";
    if (!attribute.name.starts_with("xmlns:")) return std::nullopt;
    return std::string_view{attribute.name}.substr(std::strlen("xmlns:"));
  }

  // Returns the declarations that these hide.
  std::map<std::string_view, const char*> declare(const Headers& attributes) {
    std::map<std::string_view, const char*> hidden;
    for (const Header& attribute : attributes) {
      const auto prefix = declared_by(attribute);
      if (prefix) hidden[*prefix] = std::exchange(prefixes_[*prefix].uri, attribute.value.c_str());
    }
    return hidden;
  }

  void add_attribute(xmlNode* element, const Header& attribute) {
    xmlAttr* added = xmlNewProp(element, to_xml(""), to_xml(attribute.value.c_str()));
    set_name(reinterpret_cast<xmlNode*>(added), attribute.name);
  }

  void add_text(xmlNode* element, std::string_view text) {
    if (text.empty()) return;
    const auto size = static_cast<int>(text.size());
    xmlAddChild(element, xmlNewDocTextLen(&document_, to_xml(text.data()), size));
  }

  void set_name(xmlNode* node, const std::string& name) {
    const auto colon = name.find(':', 1);
    const auto prefix = std::string_view{name}.substr(0, colon == std::string::npos ? 0 : colon);
    xmlNodeSetName(node, to_xml(name.c_str() + (prefix.empty() ? 0 : colon + 1)));
    if (prefix.empty() && node->type == XML_ATTRIBUTE_NODE) return;
    Prefix& known = prefixes_[prefix];
    node->_private = const_cast<char*>(known.uri);
    if (!prefix.empty() && known.space == nullptr) known.space = add_space(node, prefix);
    xmlSetNs(node, known.space);
  }

  // The document owns the list that starts with the namespace of `xml`.
  xmlNs* add_space(xmlNode* node, std::string_view prefix) {
    xmlNs* first = xmlSearchNs(&document_, node, to_xml("xml"));
    if (prefix == "xml") return first;
    const std::string name{prefix};
    xmlNs* added = xmlNewNs(nullptr, to_xml(name.c_str()), to_xml(name.c_str()));
    added->next = std::exchange(first->next, added);
    return added;
  }

  xmlDoc& document_;
  std::map<std::string_view, Prefix> prefixes_;
};

xmlXPathCompExpr* compile(const std::string& text) {
  return xmlXPathCtxtCompile(&this_threads_context(), to_xml(text.c_str()));
}

}  // namespace

SearchTree::SearchTree(const Element& root) : document_{xmlNewDoc(nullptr), xmlFreeDoc} {
  TreeCopier{*document_}.add_element(reinterpret_cast<xmlNode*>(document_.get()), root);
  xmlXPathOrderDocElems(document_.get());  // Or sorting nodes would walk the tree.
}

Fault CompiledQuery::check(const std::string& text) {
  if (text.find('\0') != std::string::npos) {
    return Error{Code::bad_request, "the XPath holds a NUL byte; remove it"};
  }
  if (xmlXPathCompExpr* expression = compile(text)) {
    xmlXPathFreeCompExpr(expression);
    return std::nullopt;
  }
  return Error{Code::bad_request, fmt::format("the XPath is not valid XPath 1.0 at byte {}",
                                              this_threads_context().lastError.int1 + 1)};
}

CompiledQuery::CompiledQuery(const std::string& text, std::set<std::string> prefixes)
    : expression_{compile(text), xmlXPathFreeCompExpr}, prefixes_{std::move(prefixes)} {}

bool CompiledQuery::selects_any(const SearchTree& tree) const {
  xmlXPathContext& context = this_threads_context();
  context.doc = tree.document_.get();
  context.node = reinterpret_cast<xmlNode*>(context.doc);
  context.contextSize = context.proximityPosition = 1;
  for (const auto& prefix : prefixes_) {
    xmlXPathRegisterNs(&context, to_xml(prefix.c_str()), to_xml(prefix.c_str()));
  }
  const bool found = xmlXPathCompiledEvalToBoolean(expression_.get(), &context) == 1;
  if (!prefixes_.empty()) xmlXPathRegisteredNsCleanup(&context);
  return found;
}

}  // namespace blaster::xml
