//! Makes `+`, `-` and `*` on integers fail where DataFusion's own would wrap around in silence.

use arrow::compute::kernels::numeric::{add, mul, sub};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::utils::take_function_args;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;

#[derive(Debug)]
pub(crate) struct CheckOverflow;

impl FunctionRewrite for CheckOverflow {
    fn name(&self) -> &str {
        "check_overflow"
    }

    fn rewrite(&self, expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        use Operator::{Minus, Multiply, Plus};
        if let Expr::Negative(operand) = &expr
            && let Some(result) = integer_type(operand, schema).filter(DataType::is_signed_integer)
        {
            return Ok(Transformed::yes(checked(Minus, result, vec![Expr::clone(operand)])));
        }
        let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus | Multiply), right }) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let (Some(left_type), Some(right_type)) = (integer_type(left, schema), integer_type(right, schema))
        else {
            return Ok(Transformed::no(expr));
        };
        let result = BinaryTypeCoercer::new(&left_type, op, &right_type).get_result_type()?;
        // Signed with unsigned makes a decimal, which DataFusion checks itself.
        if !result.is_integer() {
            return Ok(Transformed::no(expr));
        }
        Ok(Transformed::yes(checked(*op, result, vec![Expr::clone(left), Expr::clone(right)])))
    }
}

/// With one operand, it negates.
fn checked(op: Operator, result: DataType, operands: Vec<Expr>) -> Expr {
    let signature = Signature::exact(vec![result.clone(); operands.len()], Volatility::Immutable);
    ScalarUDF::new_from_impl(Checked { op, result, signature }).call(operands)
}

/// Asking DataFusion for the type of a checked operand would walk all of a long chain again at each link.
fn integer_type(expr: &Expr, schema: &DFSchema) -> Option<DataType> {
    let checked = match expr {
        Expr::ScalarFunction(call) => call.func.inner().downcast_ref::<Checked>(),
        _ => None,
    };
    let known = checked.map(|checked| checked.result.clone());
    known.or_else(|| expr.get_type(schema).ok()).filter(DataType::is_integer)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    op: Operator,
    result: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.op {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            _ => "checked_multiply",
        }
    }

    /// Other parts of the plan refer to the expression by the name that it had.
    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        if let [operand] = args {
            return Ok(format!("(- {})", operand.schema_name()));
        }
        let [left, right] = take_function_args(self.name(), args)?;
        Ok(format!("{} {} {}", left.schema_name(), self.op, right.schema_name()))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if let [operand] = &call.args[..] {
            return apply(&ColumnarValue::Scalar(ScalarValue::new_zero(&self.result)?), operand, sub);
        }
        let [left, right] = take_function_args(self.name(), &call.args)?;
        match self.op {
            Operator::Plus => apply(left, right, add),
            Operator::Minus => apply(left, right, sub),
            _ => apply(left, right, mul),
        }
    }
}
