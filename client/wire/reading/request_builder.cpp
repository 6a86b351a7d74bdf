#include "client/wire/reading/request_builder.hpp"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <stdexcept>

#include "client/wire/op_fields.hpp"
#include "client/wire/text.hpp"

namespace blaster::reading {
namespace {

// Keeps a small buffer for the next request, and gives a large one back.
template <class T>
void empty_out(T& member) {
  if constexpr (requires { member.capacity(); }) {
    if (member.capacity() * sizeof(typename T::value_type) > 4096) T{}.swap(member);
    member.clear();
  } else if constexpr (requires { member.reset(); }) {
    member.reset();
  } else {
    member = T{};
  }
}

std::string listed(const std::vector<std::string_view>& names, std::string_view separator) {
  std::string list;
  for (const auto name : names) list.append(list.empty() ? "" : separator).append(name);
  return list;
}

std::string advice(std::string_view typed, const std::vector<std::string_view>& names) {
  if (names.empty()) return "leave it out";
  const auto meant = near_miss(typed, names);
  return meant.empty() ? "choose from " + listed(names, ", ")
                       : "did you mean " + quoted(meant) + "?";
}

}  // namespace

void refuse(std::string message, Code code) { throw Refused{{code, std::move(message)}}; }

std::string quoted(std::string_view word) {
  std::size_t end = 0;
  while (end < 60 && utf8_length(word.substr(end)) > 0) end += utf8_length(word.substr(end));
  return '"' + std::string{word.substr(0, end)} + (end < word.size() ? "...\"" : "\"");
}

bool is_id(std::string_view text) {
  if (text.empty() || text.size() > kMaxIdBytes) return false;
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (text.front() != '0' && std::all_of(text.begin(), text.end(), is_digit)) return true;
  if (text.front() <= ' ' || text.back() <= ' ') return false;
  boost::system::error_code failure;
  const auto value = boost::json::parse(text, failure);
  return !failure && (value.is_string() || value.is_number());
}

RequestBuilder::RequestBuilder(Request& request) : request_{request} {
  std::vector<std::string_view> offered{"op", "id"};
  for (const auto& row : public_ops()) {
    for (const auto name : fields_of(row.op)) offered.push_back(name);
  }
  Request::fields(request_, [&](unsigned tag, std::string_view name, auto& member) {
    if constexpr (std::is_constructible_v<Slot, decltype(&member)>) {
      if (std::count(offered.begin(), offered.end(), name) == 0) return;
      fields_.push_back({tag, name, &member});
    }
  });
  for (const auto& field : fields_) {
    by_tag_.at(field.tag) = &field;
    auto at = hash(field.name);
    while (by_name_[at] != nullptr) at = (at + 1) % kBuckets;
    by_name_[at] = &field;
  }
  rules_.resize(public_ops().size());
  for (const auto& row : public_ops()) {
    auto& rule = rules_.at(static_cast<std::size_t>(row.op));
    rule.allowed = tags_of(fields_of(row.op)) | tags_of({"op", "id"});
    for (const auto names : split_names(row.required, " ")) {
      rule.needs.push_back({tags_of(split_names(names, "|")), names});
    }
  }
}

RequestBuilder::Tags RequestBuilder::tags_of(const std::vector<std::string_view>& names) const {
  Tags tags;
  for (const auto name : names) {
    if (find(name) == nullptr) throw std::logic_error{"no Slot can hold the field " + quoted(name)};
    for (const auto& field : fields_) {
      if (field.name == name) tags.set(field.tag);
    }
  }
  return tags;
}

void RequestBuilder::clear() {
  const auto empty_if_set =
      [](unsigned, std::string_view, auto& member) __attribute__((always_inline)) {
    if constexpr (requires { member.empty(); }) {
      if (member.empty()) return;
    }
    empty_out(member);
  };
  for_present_members(request_, empty_if_set);
  request_.takes_escaped = false;
  in_order_.clear();
  given_.reset();
  items_ = 0;
}

void RequestBuilder::count_item() {
  if (++items_ <= kMaxItems) return;
  refuse("the request's lists hold more than " + std::to_string(kMaxItems) +
             " items; split it into several requests",
         Code::too_large);
}

Op RequestBuilder::op_called(std::string_view name) const {
  if (const auto op = op_named(name)) return *op;
  std::vector<std::string_view> names;
  names.reserve(rules_.size());
  for (const auto& row : public_ops()) names.push_back(name_of(row.op));
  refuse("there is no op " + quoted(name) + "; " + advice(name, names));
}

void RequestBuilder::check() {
  const auto op = request_.op;
  if (static_cast<std::size_t>(op) >= rules_.size()) {
    refuse("there is no op number " + std::to_string(static_cast<int>(op)));
  }
  const auto& rule = rules_[static_cast<std::size_t>(op)];
  if ((given_ & ~rule.allowed).any()) {
    for (const auto* field : in_order_) {
      if (!rule.allowed[field->tag]) refuse_unknown(field->name, op);
    }
  }
  for (const auto& need : rule.needs) {
    if ((given_ & need.any_of).any()) continue;
    const auto names = split_names(need.names == "data" ? "data|data64" : need.names, "|");
    refuse(std::string{name_of(op)} + " needs the field \"" + listed(names, "\" or \"") + '"');
  }
  if (op == Op::extend ? given_[find("progress")->tag] : request_.job_progress.has_value()) {
    refuse(std::string{kProgressTypes});
  }
  if (request_.headers.size() > 1) check_headers();
}

void RequestBuilder::check_headers() {
  header_names_.clear();
  for (const auto& header : request_.headers) header_names_.push_back(header.name);
  std::sort(header_names_.begin(), header_names_.end());
  const auto twice = std::adjacent_find(header_names_.begin(), header_names_.end());
  if (twice == header_names_.end()) return;
  refuse("the header " + quoted(*twice) + " is given twice; give it once");
}

void RequestBuilder::refuse_unknown(std::string_view name, std::optional<Op> op) const {
  if (op) {
    refuse(std::string{name_of(*op)} + " has no field " + quoted(name) + "; " +
           advice(name, fields_of(*op)));
  }
  std::vector<std::string_view> names;
  names.reserve(fields_.size());
  for (const auto& field : fields_) names.push_back(field.name);
  refuse("no op has a field " + quoted(name) + "; " + advice(name, names));
}

void RequestBuilder::refuse_repeat(const Field& field) {
  if (field.name == "data") refuse(R"(the payload is given twice; give one "data" or "data64")");
  refuse("the field " + quoted(field.name) + " is given twice; give it once");
}

}  // namespace blaster::reading
