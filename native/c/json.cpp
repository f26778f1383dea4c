#include "c/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace motionpiece {

Json Json::parse(std::string_view text) {
  auto document = std::make_shared<nlohmann::json>(
      nlohmann::json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false));
  if (document->is_discarded()) fail("it is not JSON, or is cut off");
  return Json(std::move(document));
}

bool Json::has(std::string_view field) const {
  if (!value_->is_object()) fail("a field is not an object");
  return value_->contains(std::string(field));
}

Json Json::operator[](std::string_view field) const {
  if (!has(field)) fail(field, " is missing");
  return Json({value_, &value_->at(std::string(field))});
}

std::vector<Json> Json::items() const {
  if (!value_->is_array()) fail("a field is not a list");
  std::vector<Json> found;
  for (const nlohmann::json& item : *value_) found.push_back(Json({value_, &item}));
  return found;
}

const std::string& Json::text() const {
  if (!value_->is_string()) fail("a field is not text");
  return value_->get_ref<const std::string&>();
}

double Json::number() const {
  if (!value_->is_number()) fail("a field is not a number");
  return value_->get<double>();
}

int32_t Json::whole() const {
  const double value = number();
  if (!(std::abs(value) < 0x1p31) || value != std::floor(value))
    fail(value, " is not a whole number");
  return int32_t(value);
}

bool Json::flag() const {
  if (!value_->is_boolean()) fail("a field is not true or false");
  return value_->get<bool>();
}

}  // namespace motionpiece
