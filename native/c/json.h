#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace motionpiece {

// Enough JSON for tokenizer.json, so that a robot's build needs no other library. Every accessor
// throws if the value is of another type.
class Json {
 public:
  static Json parse(std::string_view text);

  bool has(std::string_view field) const;
  const Json& operator[](std::string_view field) const;
  const std::vector<Json>& items() const;
  const std::string& text() const;
  double number() const;
  int32_t whole() const;
  bool flag() const;

 private:
  enum class Type { kNull, kFlag, kNumber, kText, kList, kObject };
  class Parser;

  void require(Type type, const char* what) const;

  Type type_ = Type::kNull;
  double number_ = 0;
  std::string text_;
  std::vector<Json> items_;  // of an object: a name and then its value, for each field
};

}  // namespace motionpiece
