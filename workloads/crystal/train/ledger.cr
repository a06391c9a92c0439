# Sums a CSV ledger by account and month, and prints it as a table or as JSON.
require "csv"
require "json"
require "log"
require "option_parser"

enum Kind
  Income
  Expense
  Transfer
end

record Entry, date : Time, account : String, kind : Kind, cents : Int64 do
  include JSON::Serializable

  def self.parse(row : CSV) : self
    date = Time.parse_utc(row["date"], "%F")
    new(date, row["account"].strip.downcase, Kind.parse(row["kind"]), (row["amount"].to_f * 100).round.to_i64)
  end
end

class Ledger
  include Enumerable(Entry)

  @entries = [] of Entry
  delegate each, :<<, to: @entries

  def totals
    group_by { |entry| {entry.account, entry.date.to_s("%Y-%m")} }.transform_values(&.sum(&.cents))
  end
end

as_json = false
OptionParser.parse do |parser|
  parser.on("--json", "Print JSON") { as_json = true }
  parser.invalid_option { |flag| abort "unknown option #{flag}" }
end

ledger = Ledger.new
CSV.each_row(STDIN.gets || "") { |header| Log.debug { header.inspect } }
CSV.new(STDIN, headers: true).each do |row|
  ledger << Entry.parse(row)
rescue error : ArgumentError | Time::Format::Error
  Log.warn(exception: error) { "skipped a row" }
end

if as_json
  puts ledger.to_a.to_pretty_json
else
  ledger.totals.to_a.sort.each do |(account, month), cents|
    printf "%-20s %s %12s\n", account, month, (cents / 100).format(decimal_places: 2)
  end
end
