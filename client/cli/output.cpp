#include "client/cli/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cstdio>
#include <iostream>

#include "client/wire/json.hpp"
#include "client/wire/text.hpp"

namespace blaster::cli {
namespace {

void print_text(std::string_view text) {
  output_is_terminal() ? std::cout << printable(text, "\n\t") : std::cout << text;
}

template <class T>
std::string json_text(const T& record) {
  std::string text;
  json::append(text, record);
  return text;
}

std::string cell_of(const boost::json::value& value) {
  if (value.is_string()) return printable(value.get_string());
  if (!value.is_array()) return printable(boost::json::serialize(value));
  std::string items;
  for (const auto& item : value.get_array()) items += (items.empty() ? "" : ",") + cell_of(item);
  return items;
}

std::size_t width_of(const std::string& cell) {
  return std::count_if(cell.begin(), cell.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

void print_table(const boost::json::array& records, std::string_view indent) {
  std::vector<Names> rows(1);
  for (const auto& record : records) {
    Names row;
    for (const auto& member : record.as_object()) {
      const std::size_t column =
          std::find(rows[0].begin(), rows[0].end(), std::string_view{member.key()}) -
          rows[0].begin();
      if (column == rows[0].size()) rows[0].emplace_back(member.key());
      row.resize(std::max(row.size(), column + 1));
      row[column] = cell_of(member.value());
    }
    rows.push_back(std::move(row));
  }
  // One long payload must not widen every row.
  constexpr std::size_t kWidestColumn = 60;
  std::vector<std::size_t> widths(rows[0].size());
  for (auto& row : rows) {
    row.resize(widths.size());
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (row[i].empty()) row[i] = "-";
      widths[i] = std::max(widths[i], std::min(width_of(row[i]), kWidestColumn));
    }
  }
  for (const auto& row : rows) {
    std::cout << indent;
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      std::cout << row[i]
                << std::string(widths[i] - std::min(widths[i], width_of(row[i])) + 2, ' ');
    }
    std::cout << row.back() << '\n';
  }
}

void print_members(const boost::json::object& object, const std::string& indent) {
  for (const auto& member : object) {
    const auto& value = member.value();
    const auto* list = value.if_array();
    if (list != nullptr && list->empty()) continue;
    if (list != nullptr && list->front().is_object()) {
      const bool alone = object.size() == 1;
      if (!alone) std::cout << member.key() << ":\n";
      print_table(*list, alone ? "" : "  ");
    } else if (value.is_object()) {
      std::cout << member.key() << ":\n";
      print_members(value.get_object(), indent + "  ");
    } else {
      std::cout << indent << member.key() << ": " << cell_of(value) << '\n';
    }
  }
}

}  // namespace

bool output_is_terminal() {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  return is_terminal;
}

void tell(const std::string& text) {
  std::fprintf(stderr, "blaster: %s\n", printable(text).c_str());
}

void print_json(const Reply& reply) { print_text(json_text(reply) + '\n'); }
void print_json(const Event& event) { print_text(json_text(event) + '\n'); }

void print_reply(const Invocation& invocation, const Reply& reply) {
  if (invocation.json) return print_json(reply);
  if (reply.messages) {
    for (const auto& message : *reply.messages) print_message(invocation, message);
  } else if (reply.data) {
    print_payload(*reply.data);
  } else if (reply.count) {
    std::cout << *reply.count << '\n';
  } else if (reply.ids) {
    for (const auto& id : *reply.ids) print_text(id + '\n');
  } else if (reply.state) {
    if (reply.job) print_text(*reply.job + '\n');
  } else {
    auto members = boost::json::parse(json_text(reply)).as_object();
    boost::json::object results;
    for (auto& member : members) {
      if (member.key() != "op" && member.key() != "next")
        results[member.key()] = std::move(member.value());
    }
    print_members(results, "");
  }
}

void print_payload(std::string_view payload) {
  print_text(payload);
  if (output_is_terminal() && !payload.empty() && !payload.ends_with('\n')) std::cout << '\n';
}

void print_message(const Invocation& invocation, const Event& message) {
  if (invocation.json) return print_json(message);
  if (invocation.topics || (output_is_terminal() && message.topic != invocation.request.topic)) {
    std::cout << printable(message.topic) << '\t';
  }
  print_text(message.data);
  if (!invocation.raw) std::cout << '\n';
}

void flush_output() {
  if (!std::cout.flush()) throw std::runtime_error{"cannot write to standard output"};
}

}  // namespace blaster::cli
