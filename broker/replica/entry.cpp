#include "broker/replica/entry.hpp"

#include "client/wire/binary.hpp"

namespace blaster::replica {
namespace {

// Each is followed by two byte strings: a range's ends, or a key and its value.
enum class Change : std::uint8_t { clear, put, erase };

void put_change(std::string& out, Change change, std::string_view key, std::string_view second) {
  binary::put_varint(out, static_cast<std::uint8_t>(change));
  binary::put_bytes(out, key);
  binary::put_bytes(out, second);
}

void each_change(std::string_view entry, auto&& visit) {
  binary::Input input{entry};
  input.bytes();
  while (!input.empty()) {
    const auto change = input.varint();
    if (change > static_cast<std::uint8_t>(Change::erase)) {
      throw binary::Malformed{"an entry holds an unknown kind of change"};
    }
    const auto key = input.bytes();
    visit(static_cast<Change>(change), key, input.bytes());
  }
}

void write_each(std::string_view entry, auto& target) {
  each_change(entry, [&](Change change, std::string_view key, std::string_view second) {
    switch (change) {
      case Change::clear:
        return target.clear({std::string{key}, std::string{second}});
      case Change::put:
        return target.put(std::string{key}, std::string{second});
      case Change::erase:
        return target.erase(std::string{key});
    }
  });
}

}  // namespace

std::string encode_entry(const EntryHead& head, const WriteBatch& changes) {
  std::string entry;
  entry.reserve(changes.bytes());
  binary::put_bytes(entry, binary::encode(head));
  for (const auto& range : changes.cleared()) {
    put_change(entry, Change::clear, range.from, range.to);
  }
  for (const auto& [key, value] : changes.records()) {
    value ? put_change(entry, Change::put, key, *value) : put_change(entry, Change::erase, key, {});
  }
  return entry;
}

EntryHead head_of(std::string_view entry) {
  return binary::decode<EntryHead>(binary::Input{entry}.bytes());
}

void check_changes(std::string_view entry) {
  each_change(entry, [](Change change, std::string_view key, std::string_view second) {
    if (!key.starts_with('d') || (change == Change::clear && !second.starts_with('d'))) {
      throw binary::Malformed{"an entry changes records outside the domains"};
    }
  });
}

void write_changes(std::string_view entry, Journal& journal) { write_each(entry, journal); }
void write_changes(std::string_view entry, WriteBatch& batch) { write_each(entry, batch); }

}  // namespace blaster::replica
