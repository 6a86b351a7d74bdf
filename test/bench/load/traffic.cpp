#include "test/bench/load/traffic.hpp"

#include <algorithm>
#include <array>
#include <random>
#include <stdexcept>

#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

using Random = std::minstd_rand;

constexpr std::size_t kLeastBytes = 32;
constexpr std::size_t kMostTopics = 1'000'000;
constexpr std::size_t kCachedBytes = std::size_t{256} * 1024;  // For the payloads of all shapes.

std::string letters(std::size_t count, Random& random) {
  std::string text;
  while (text.size() < count) text += static_cast<char>('a' + random() % 26);
  return text;
}

// Exactly that many bytes of a script with one to four bytes to a character.
std::string world_letters(std::size_t bytes, Random& random) {
  constexpr std::array<std::string_view, 5> kLetters{"é", "ж", "語", "क", "😀"};
  const auto letter = kLetters[random() % kLetters.size()];
  std::string text;
  while (text.size() + letter.size() <= bytes) text += random() % 6 == 0 ? " " : letter;
  return text + letters(bytes - text.size(), random);
}

using Writing = std::string (*)(std::size_t bytes, Random& random);

// Half of the values are strings, which makes about one byte in six a quote.
std::string json_member(Writing writing, Random& random) {
  constexpr std::array kTexts{"status", "site", "unit", "operator", "firmware", "customer"};
  constexpr std::array kNumbers{"temperature", "pressure", "battery", "speed", "price", "level"};
  if (random() % 2 == 0) {
    const auto* name = kTexts[random() % kTexts.size()];
    return concat("\"", name, R"(":")", writing(4 + random() % 12, random), "\",");
  }
  const auto* name = kNumbers[random() % kNumbers.size()];
  const auto whole = std::to_string(random() % 1000);
  return concat("\"", name, "\":", whole, ".", std::to_string(random() % 100), ",");
}

std::string json_text(std::size_t bytes, Writing writing, Random& random) {
  constexpr std::string_view kLast = R"("note":")";
  constexpr std::string_view kEnd = R"("})";
  auto text = concat("{\"", Traffic::kSerialKey, R"(":")", Stencil::kSerial, "\",");
  const auto room = [&] { return bytes - text.size() - kLast.size() - kEnd.size(); };
  const auto member = [&] { return json_member(writing, random); };
  for (auto next = member(); next.size() <= room(); next = member()) text += next;
  return concat(text, kLast, writing(room(), random), kEnd);
}

Shape make_shape(const Options& options, Random& random) {
  const auto one_in = [&](unsigned odds) { return options.mixed != 0 && random() % odds == 0; };
  auto bytes = options.bytes;
  if (options.mixed) bytes = std::max(kLeastBytes, bytes / 4 + random() % (bytes * 3 / 2 + 1));
  Shape shape{.topic = concat(kName, "/", Stencil::kTopic)};
  shape.payload = options.plain
                      ? concat(Stencil::kSerial, letters(bytes - Stencil::kSerial.size(), random))
                      : json_text(bytes, options.world ? world_letters : letters, random);
  if (one_in(4)) shape.headers.emplace_back("source", letters(4 + random() % 12, random));
  if (options.header || one_in(2)) {
    shape.headers.emplace_back("trace", concat(letters(8, random), Stencil::kSerial));
  }
  if (options.meta) {
    shape.meta =
        concat("<device id='", Stencil::kTopic, "' kind='meter'><site>north</site></device>");
  }
  if (one_in(2)) shape.priority = random() % 10;
  if (one_in(2)) shape.ttl = 60'000 + random() % 3'600'000;
  return shape;
}

}  // namespace

Traffic::Traffic(const Options& options) : topics_{options.topics} {
  if (options.bytes < kLeastBytes) throw std::runtime_error{"bytes must be at least 32"};
  if (topics_ > kMostTopics) throw std::runtime_error{"topics must be at most 1000000"};
  const std::size_t most = options.mixed ? 256 : 16;
  const auto count = std::bit_floor(std::clamp<std::size_t>(kCachedBytes / options.bytes, 2, most));
  Random random{options.bytes};
  while (shapes_.size() < count) shapes_.push_back(make_shape(options, random));
  shape_mask_ = count - 1;
}

}  // namespace blaster::bench
