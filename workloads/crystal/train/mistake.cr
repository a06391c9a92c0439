# Fails in the semantic pass: the lookup may give nil.
prices = {"tea" => 3, "cake" => 5}
puts ARGV.sum { |item| prices[item]? * 2 }
