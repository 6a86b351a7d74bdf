#include "broker/gateway/xmlblaster/query.hpp"

#include "broker/gateway/xmlblaster/markup.hpp"
#include "config/content_filter.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxFilters = 8;

void read_oid(const xml::Element& key, const std::string& node, Query& query) {
  query.text = key.attribute_or("oid");
  if (query.text.empty()) {
    throw XmlBlasterError{
        codes::kIllegalArgument,
        "the key names no topic; give it an oid, or queryType='XPATH' or 'DOMAIN'"};
  }
  const bool administrative = query.text.starts_with("__cmd:") || query.text.starts_with("__sys__");
  if (administrative && query.text != kDeadMessageTopic) {
    throw XmlBlasterError{codes::kNotImplemented,
                          "the administrative topic " + cite(query.text) +
                              " is not offered; use `blaster status` or /metrics"};
  }
  if (is_node_topic(query.text)) query.domain = node_domain(node);
}

void read_query_key(const xml::Element& key, const std::string& node, Query& query) {
  if (const auto domain = key.attribute_or("domain"); !domain.empty()) query.domain = domain;
  const auto type = key.attribute_or("queryType");
  if (type.empty() || text::same_letters(type, "EXACT")) {
    read_oid(key, node, query);
  } else if (text::same_letters(type, "XPATH")) {
    query.kind = Query::Kind::xpath;
    query.text = text::trim(key.text);
    if (query.text.empty())
      throw XmlBlasterError{codes::kQueryInvalid, "the XPATH key holds no query"};
  } else if (text::same_letters(type, "DOMAIN")) {
    query.kind = Query::Kind::domain;
    if (!query.domain)
      throw XmlBlasterError{codes::kQueryInvalid, "the DOMAIN key names no domain"};
  } else {
    throw XmlBlasterError{codes::kQueryType,
                          "queryType is EXACT, XPATH or DOMAIN, not " + cite(type)};
  }
}

void read_filters(const xml::Element& qos, Query& query) {
  for (const auto& child : qos.children) {
    if (!child.is("filter")) continue;
    if (query.filters.size() == kMaxFilters) {
      throw XmlBlasterError{codes::kTooLarge, "a query may have {} filters", kMaxFilters};
    }
    auto filter = ContentFilter::compile(child.attribute_or("type"), text::trim(child.text));
    if (!filter) throw XmlBlasterError{codes::kConfiguration, filter.error().message};
    query.filters.push_back(std::move(*filter));
  }
}

void read_query_qos(const xml::Element& qos, Query& query) {
  if (qos.child("querySpec") != nullptr) {
    throw XmlBlasterError{codes::kNotImplemented,
                          "<querySpec> is not offered; subscribe to the topic"};
  }
  constexpr auto kAll = static_cast<std::int64_t>(kMaxPageItems);
  const auto* history = qos.child("history");
  const auto count = number_of(history, "numEntries").value_or(1);
  query.history = count < 0 ? kAll : std::min(count, kAll);
  query.newest_first = flag_of(history, "newestFirst", true);
  query.content = flag_of(qos.child("content"), true);
  read_filters(qos, query);

  if (const auto* subscribe = qos.child("subscribe")) query.id = subscribe->attribute_or("id");
  query.initial = flag_of(qos.child("initialUpdate"), true) && query.history > 0;
  query.local = flag_of(qos.child("local"), true);
  query.multi = flag_of(qos.child("multiSubscribe"), true);
  query.notify = flag_of(qos.child("notify"), true);
  query.oneway = flag_of(qos.child("updateOneway"), false);
  query.persistent = flag_of(qos.child("persistent"), false);
}

}  // namespace

Query Query::parse(const MsgUnit& unit, const std::string& node) {
  Query query;
  read_query_key(read_markup(unit.key, "key"), node, query);
  read_query_qos(read_markup(unit.qos, "qos"), query);
  return query;
}

Result<bool> judge_all(const ContentFilters& filters, std::string_view payload) {
  Fault fault;
  for (const auto& filter : filters) {
    const auto verdict = judge_content(*filter, payload);
    if (verdict && !*verdict) return false;
    if (!verdict) fault = verdict.error();
  }
  if (fault) return Error{Code::too_large, "a message cannot be filtered: " + fault->message};
  return true;
}

bool Query::is_slow_on(std::size_t payload_bytes) const {
  constexpr std::size_t kStepsInATurn = 1 * kMiB;
  std::size_t steps = payload_bytes / 4;  // To decode it.
  for (const auto& filter : filters) steps += judging_steps(*filter, payload_bytes);
  return !filters.empty() && steps > kStepsInATurn;
}

Request Query::request(Op op) const {
  Request request{.op = op, .domain = domain};
  (kind == Kind::xpath ? request.xpath : request.topic) = text;
  request.xmlblaster.emplace();
  return request;
}

XmlBlasterError Query::refusal(const Error& error) const {
  if (kind == Kind::xpath && error.code == Code::bad_request) {
    return {codes::kQueryInvalid, error.message};
  }
  return XmlBlasterError{error};
}

}  // namespace blaster::xmlblaster
