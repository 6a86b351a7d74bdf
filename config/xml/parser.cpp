#include <fmt/core.h>

#include <memory>
#include <xercesc/framework/MemBufInputSource.hpp>
#include <xercesc/sax/Locator.hpp>
#include <xercesc/sax2/Attributes.hpp>
#include <xercesc/sax2/DefaultHandler.hpp>
#include <xercesc/sax2/SAX2XMLReader.hpp>
#include <xercesc/sax2/XMLReaderFactory.hpp>
#include <xercesc/util/PlatformUtils.hpp>
#include <xercesc/util/TransService.hpp>
#include <xercesc/util/XMLUni.hpp>

#include "config/text.hpp"
#include "config/xml/element.hpp"

namespace blaster::xml {
namespace {

using xercesc::XMLUni;

// The well-formedness scanner skips a DOCTYPE without a word, so it is looked for beforehand.
bool has_doctype(std::string_view document) {
  for (;;) {
    document.remove_prefix(std::min(document.find('<'), document.size()));
    const bool comment = document.starts_with("<!--");
    if (!comment && !document.starts_with("<?")) return document.starts_with("<!DOCTYPE");
    const auto end = comment ? document.find("-->", 4) : document.find("?>", 2);
    if (end == std::string_view::npos) return false;
    document.remove_prefix(end);
  }
}

// Stops a parse from within a handler, which Xerces allows only by throwing.
struct Refusal {
  Error error;
};

class TreeBuilder final : public xercesc::DefaultHandler {
 public:
  TreeBuilder() {
    // Never terminated: other threads' parsers may outlive any one owner.
    [[maybe_unused]] static const bool initialised = [] {
      xercesc::XMLPlatformUtils::Initialize();
      return true;
    }();
    xercesc::XMLTransService::Codes outcome{};
    utf8_.reset(xercesc::XMLPlatformUtils::fgTransService->makeNewTranscoderFor(
        xercesc::XMLRecognizer::UTF_8, outcome, kKiB));
    reader_.reset(xercesc::XMLReaderFactory::createXMLReader());
    reader_->setProperty(XMLUni::fgXercesScannerName, const_cast<XMLCh*>(XMLUni::fgWFXMLScanner));
    reader_->setFeature(XMLUni::fgSAX2CoreNameSpaces, false);
    reader_->setFeature(XMLUni::fgXercesLoadExternalDTD, false);
    reader_->setFeature(XMLUni::fgXercesDisableDefaultEntityResolution, true);
    reader_->setContentHandler(this);
    reader_->setErrorHandler(this);
  }

  Result<Element> build(std::string_view document, const Bounds& bounds) {
    root_ = {};
    open_.clear();
    pending_.clear();
    nodes_ = 0;
    max_nodes_ = bounds.nodes;
    xercesc::MemBufInputSource source{reinterpret_cast<const XMLByte*>(document.data()),
                                      document.size(), u""};
    source.setCopyBufToStream(false);
    source.setEncoding(XMLUni::fgUTF8EncodingString);
    try {
      reader_->parse(source);
    } catch (const Refusal& refusal) {
      return refusal.error;
    } catch (const xercesc::XMLException& failure) {
      return Error{Code::bad_request, "malformed XML: " + narrow(failure.getMessage())};
    }
    return std::move(root_);
  }

 private:
  void setDocumentLocator(const xercesc::Locator* locator) override { locator_ = locator; }

  void startElement(const XMLCh* /*uri*/, const XMLCh* /*local_name*/, const XMLCh* name,
                    const xercesc::Attributes& attributes) override {
    if (open_.size() > kMaxNesting) refuse(kMaxNesting, "levels of nesting");
    if (attributes.getLength() > kMaxAttributes) refuse(kMaxAttributes, "attributes on an element");
    flush_text();
    count(1 + attributes.getLength());
    Element& element = open_.empty() ? root_ : open_.back()->children.emplace_back();
    element.name = narrow(name);
    element.line = locator_->getLineNumber();
    element.offset = open_.empty() ? 0 : open_.back()->text.size();
    element.attributes.reserve(attributes.getLength());
    for (XMLSize_t i = 0; i < attributes.getLength(); ++i) {
      element.attributes.push_back(
          {narrow(attributes.getQName(i)), narrow(attributes.getValue(i))});
    }
    open_.push_back(&element);
  }

  void endElement(const XMLCh* /*uri*/, const XMLCh* /*local_name*/,
                  const XMLCh* /*name*/) override {
    flush_text();
    open_.pop_back();
  }

  // A piece may end within a surrogate pair, so pieces are joined before they are converted.
  void characters(const XMLCh* piece, XMLSize_t length) override { pending_.append(piece, length); }

  void fatalError(const xercesc::SAXParseException& failure) override {
    throw Refusal{{Code::bad_request,
                   fmt::format("malformed XML at line {}, column {}: {}", failure.getLineNumber(),
                               failure.getColumnNumber(), narrow(failure.getMessage()))}};
  }

  void flush_text() {
    if (pending_.empty()) return;
    if (pending_.find_first_not_of(u" \t\r\n") != std::u16string::npos) count(1);
    if (!open_.empty()) append_narrow(open_.back()->text, pending_);
    pending_.clear();
  }

  void count(std::size_t nodes) {
    nodes_ += nodes;
    if (nodes_ > max_nodes_) refuse(max_nodes_, "elements, attributes and texts");
  }

  [[noreturn]] static void refuse(std::size_t limit, std::string_view what) {
    throw Refusal{
        {Code::too_large, fmt::format("the XML has more than {} {}; use fewer", limit, what)}};
  }

  void append_narrow(std::string& out, std::u16string_view wide) {
    buffer_.resize(std::max(buffer_.size(), 3 * wide.size()));
    XMLSize_t eaten = 0;
    const XMLSize_t size =
        utf8_->transcodeTo(wide.data(), wide.size(), reinterpret_cast<XMLByte*>(buffer_.data()),
                           buffer_.size(), eaten, xercesc::XMLTranscoder::UnRep_RepChar);
    out.append(buffer_, 0, size);
  }

  std::string narrow(std::u16string_view wide) {
    std::string out;
    append_narrow(out, wide);
    return out;
  }

  std::unique_ptr<xercesc::XMLTranscoder> utf8_;
  std::unique_ptr<xercesc::SAX2XMLReader> reader_;
  const xercesc::Locator* locator_ = nullptr;
  Element root_;
  std::vector<Element*> open_;  // Only the innermost gains children, so the pointers stay good.
  std::u16string pending_;
  std::string buffer_;
  std::size_t nodes_ = 0;
  std::size_t max_nodes_ = 0;
};

}  // namespace

Result<Element> parse(std::string_view document, const Bounds& bounds) {
  if (document.size() > bounds.bytes) {
    return Error{Code::too_large,
                 fmt::format("the XML has {} bytes and the limit is {}; shorten it",
                             document.size(), bounds.bytes)};
  }
  if (has_doctype(document)) {
    return Error{Code::bad_request, "XML with a DOCTYPE is not accepted; remove the DOCTYPE"};
  }
  // Xerces takes a NUL after the root for the end of the input.
  if (document.find('\0') != std::string_view::npos) {
    return Error{Code::bad_request, "malformed XML: it holds a NUL byte; send it as UTF-8"};
  }
  if (document.starts_with(text::kByteOrderMark)) {
    document.remove_prefix(text::kByteOrderMark.size());
  }
  thread_local TreeBuilder builder;  // A reused parser is five times as fast as a fresh one.
  return builder.build(document, bounds);
}

}  // namespace blaster::xml
