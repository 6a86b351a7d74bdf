#include "broker/gateway/xmlblaster/query.hpp"

#include "broker/gateway/xmlblaster/markup.hpp"
#include "config/content_filter.hpp"

namespace blaster::xmlblaster {
namespace {

constexpr std::size_t kMaxFilters = 8;

void read_oid(const xml::Element& key, const std::string& node, Query& query) {
  query.text = key.attribute_or("oid");
  if (query.text.starts_with(kCommandPrefix)) {
    throw XmlBlasterError{codes::kIllegalArgument, "a command takes only `get` and `publish`"};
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
    if (query.text.empty()) {
      throw XmlBlasterError{codes::kQueryInvalid, "the XPATH key holds no query"};
    }
  } else if (text::same_letters(type, "DOMAIN")) {
    query.kind = Query::Kind::domain;
    if (!query.domain) {
      throw XmlBlasterError{codes::kQueryInvalid, "the DOMAIN key names no domain"};
    }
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
    const auto type = child.attribute_or("type");
    const auto condition = text::trim(child.text);
    query.filters.text += fmt::format("{:?}{:?}", type, condition);
    if (type == "Sql92Filter") {
      auto& conditions = query.filters.on_properties;
      const auto patterns = conditions.empty() ? 0 : conditions.back()->patterns();
      conditions.push_back(std::make_shared<const SqlFilter>(condition, patterns));
      continue;
    }
    auto filter = ContentFilter::compile(type, condition);
    if (!filter) throw XmlBlasterError{codes::kConfiguration, filter.error().message};
    query.filters.on_content.push_back(std::move(*filter));
  }
}

void read_query_property(const xml::Element& property, Query& query) {
  auto name = property.attribute_or("name");
  if (name == "__newestOnly") query.newest_only = says_true(property.text);
  if (!skip_prefix(name, "_bounce:")) return;
  auto bounced = property;
  for (auto& attribute : bounced.attributes) {
    if (attribute.name == "name") attribute.value = name;
  }
  query.bounced += xml::outer_xml(bounced);
}

void read_query_qos(const xml::Element& qos, Query& query) {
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
  for (const auto& child : qos.children) {
    if (child.is("clientProperty")) read_query_property(child, query);
  }
  if (query.newest_only) query.history = std::min<std::int64_t>(query.history, 1);
}

}  // namespace

Query Query::parse(const MsgUnit& unit, const std::string& node) {
  Query query;
  read_query_key(read_markup(unit.key, "key"), node, query);
  read_query_qos(read_markup(unit.qos, "qos"), query);
  return query;
}

Result<bool> QueryFilters::judge(const Message& message) const {
  Fault fault;
  const auto rejects = [&](const Result<bool>& verdict) {
    if (!verdict) fault = verdict.error();
    return verdict && !*verdict;
  };
  for (const auto& filter : on_properties) {
    if (rejects(filter->judge(message))) return false;
  }
  ByteBuffer scratch;
  const auto content = on_content.empty() ? std::string_view{} : message.data(scratch);
  for (const auto& filter : on_content) {
    if (rejects(judge_content(*filter, content))) return false;
  }
  if (fault) return Error{Code::too_large, "a message cannot be filtered: " + fault->message};
  return true;
}

bool QueryFilters::are_slow_on(const Message& message) const {
  constexpr std::size_t kStepsInATurn = 1 * kMiB;
  const auto bytes = message.payload.size();
  std::size_t steps = on_content.empty() ? 0 : bytes / 4;  // To decode it.
  for (const auto& filter : on_content) steps += judging_steps(*filter, bytes);
  for (const auto& filter : on_properties) steps += filter->steps(message);
  return steps > kStepsInATurn;
}

Request Query::request(Op op) const {
  Request request{.op = op, .domain = domain};
  (kind == Kind::xpath ? request.xpath : request.topic) = text;
  request.options = {
      .literal_topic = true, .skip_named_domains = true, .read_while_congested = true};
  return request;
}

XmlBlasterError Query::refusal(const Error& error) const {
  if (kind == Kind::xpath && error.code == Code::bad_request) {
    return {codes::kQueryInvalid, error.message};
  }
  return XmlBlasterError{error};
}

}  // namespace blaster::xmlblaster
