#include "broker/store/wal_check.hpp"

// The layout is that of sqlite.org/fileformat2.html, section 4: a header, then frames, each of
// which carries the header's salt and continues the checksum of the one before it.

#include <array>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <fstream>

#include "broker/base/disk.hpp"
#include "broker/store/damage.hpp"

namespace blaster::store {
namespace {

using WalSum = std::array<std::uint32_t, 2>;

std::uint32_t word_at(std::string_view bytes, std::size_t at, bool big_endian = true) {
  const auto* data = reinterpret_cast<const unsigned char*>(&bytes[at]);
  return big_endian ? boost::endian::load_big_u32(data) : boost::endian::load_little_u32(data);
}

WalSum continued(WalSum sum, std::string_view bytes, bool big_endian) {
  for (std::size_t at = 0; at < bytes.size(); at += 8) {
    sum[0] += word_at(bytes, at, big_endian) + sum[1];
    sum[1] += word_at(bytes, at + 4, big_endian) + sum[0];
  }
  return sum;
}

bool fill(std::istream& file, std::string& bytes) {
  return static_cast<bool>(file.read(bytes.data(), std::ssize(bytes)));
}

struct WalHeader {
  std::string bytes = std::string(32, '\0');

  bool big_endian() const { return (word_at(bytes, 0) & 1) != 0; }
  std::string_view salt() const { return std::string_view{bytes}.substr(16, 8); }
  WalSum sum() const { return {word_at(bytes, 24), word_at(bytes, 28)}; }
  bool intact() const {
    constexpr std::uint32_t kMagic = 0x377f0682;
    return (word_at(bytes, 0) & ~1U) == kMagic &&
           continued({}, bytes.substr(0, 24), big_endian()) == sum();
  }
};

struct WalFrame {
  std::string bytes;

  bool commits() const { return word_at(bytes, 4) != 0; }
  std::string_view salt() const { return std::string_view{bytes}.substr(8, 8); }
  WalSum sum() const { return {word_at(bytes, 16), word_at(bytes, 20)}; }
  bool follows(WalSum before, bool big_endian) const {
    const std::string_view all = bytes;
    const auto head = continued(before, all.substr(0, 8), big_endian);
    return continued(head, all.substr(24), big_endian) == sum();
  }
};

// A transaction starts only once the one before it is synced. So a commit frame that is followed by
// a good frame, or by another commit frame, proves that everything up to it was whole on the disk.
// What a crash has torn does not linger to mislead this, as each start gives the log a new salt.
std::optional<std::uint64_t> synced_bad_frame(std::istream& log, const WalHeader& header,
                                              std::size_t page_bytes) {
  const bool header_intact = header.intact();
  std::optional<std::uint64_t> first_bad;
  if (!header_intact) first_bad = 0;
  auto sum = header.sum();
  bool after_commit = false;
  int commits_since_bad = 0;
  WalFrame frame{std::string(24 + page_bytes, '\0')};
  for (auto offset = header.bytes.size(); fill(log, frame.bytes); offset += frame.bytes.size()) {
    const bool current = !header_intact || frame.salt() == header.salt();
    const bool good = current && frame.follows(sum, header.big_endian());
    if (good && after_commit && first_bad) return first_bad;
    if (!good && !first_bad) first_bad = offset;
    if (first_bad && current && frame.commits() && ++commits_since_bad == 2) return first_bad;
    sum = frame.sum();
    after_commit = frame.commits();
  }
  return std::nullopt;
}

// Empty if it can have no log. A backup is in rollback mode, and has none until it is first opened.
std::optional<std::size_t> logged_page_bytes(const std::string& database) {
  constexpr std::size_t kPageSizeAt = 16;
  constexpr std::size_t kWriteVersionAt = 18;
  constexpr char kRollbackMode = 1;
  std::ifstream file{database, std::ios::binary};
  std::string header(kPageSizeAt + 4, '\0');
  if (!fill(file, header) || header[kWriteVersionAt] == kRollbackMode) return std::nullopt;
  return std::bit_floor(word_at(header, kPageSizeAt) >> 16 | 512);  // Even if it is damaged.
}

}  // namespace

void check_wal(const std::string& database) {
  const auto path = database + "-wal";
  std::ifstream log{path, std::ios::binary};
  WalHeader header;
  if (!fill(log, header.bytes)) return;
  const auto page_bytes = logged_page_bytes(database);
  if (!page_bytes) {
    throw std::runtime_error{path + " belongs to a database that has been replaced or removed; " +
                             "put that back, or move this file away too"};
  }
  if (const auto offset = synced_bad_frame(log, header, *page_bytes)) {
    throw Damaged{damage_report(path, offset, "a synced part of the log fails its checksum")};
  }
}

}  // namespace blaster::store
